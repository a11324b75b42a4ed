/*
 * The host's events are queued as they are read, and relayed in order, a slice of time at once.
 * Three cases need a comparison (watched.h) instead:
 *
 * - Events that came while the share was frozen. Most are the echo of the guest's own changes, as
 *   those were written to the host, and the guest has heard of them already.
 * - Events were lost, or the host's file has become another. That takes one look.
 * - The host has no watch to spare, or does not hear of every change. Those are looked at in turn.
 */
#include "vfs/overlay/host_events.h"

#include <errno.h>
#include <string.h>

#include "abi/warden/client.h"
#include "base/heap.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/watched.h"

#define QUEUED_MAX 32768
#define SLICE      (2 * MILLISECOND)
/* Looking in turn takes about a fiftieth of the time. */
#define INTERVAL    (200 * MILLISECOND)
#define REST_FACTOR 50

struct host_event {
    struct list link;
    struct watched *watched;
    uint32_t mask, cookie;
    bool may_be_echo;
    bool from_above; /* it is about the watched file's name, or one on the way to it */
    char name[];
};

static struct list events;
static size_t event_count;
static struct list all_watched, unsettled, polled;  /* the last by when they are due */
static struct list frozen_events, frozen_unsettled; /* these wait for a thaw */

static void work(struct timer *timer);
static void poll_due(struct timer *timer);
static struct timer worker = {.fire = work}, poller = {.fire = poll_due};

static bool is_frozen(const struct watched *watched)
{
    return watched->dentry->inode->fs->frozen;
}

static void start_work(void)
{
    if (!worker.armed)
        timer_arm(&worker, time_now());
}

/* It is to be freed, or to have its watchers on the host set up again. */
static void unsettle(struct watched *watched)
{
    list_remove(&watched->link);
    list_append(&unsettled, &watched->link);
    start_work();
}

static void lose_events(struct watched *watched)
{
    watched->may_have_missed = true;
    unsettle(watched);
}

static void lose_all_events(void)
{
    list_for_each(watched, &all_watched, struct watched, of_all)
        lose_events(watched);
}

/* ---- Hearing the host. ---- */

static void enqueue(struct watched *watched, const struct inotify_event *heard, bool from_above)
{
    const char *name = heard->len ? heard->name : "";
    size_t size = strlen(name) + 1;
    struct host_event *event = event_count < QUEUED_MAX ? heap_alloc(sizeof *event + size) : NULL;

    if (!event)
        return lose_events(watched);
    *event = (struct host_event){.watched = watched,
                                 .mask = heard->mask,
                                 .cookie = heard->cookie,
                                 .may_be_echo = is_frozen(watched),
                                 .from_above = from_above};
    memcpy(event->name, name, size);
    list_append(&events, &event->link);
    event_count++;
    start_work();
}

static void hear_own(struct host_watcher *watcher, const struct inotify_event *event)
{
    enqueue(container_of(watcher, struct watched, own), event, false);
}

static void hear_from_above(struct host_watcher *watcher, const struct inotify_event *event)
{
    enqueue(container_of(watcher, struct watched, from_above), event, true);
}

static void put_back(struct list *from, struct list *to)
{
    while (!list_empty(from)) {
        struct list *last = from->prev;

        list_remove(last);
        list_prepend(to, last);
    }
}

/* All that the commit has done is in the host's queue by now. */
static void thawing(void)
{
    host_watchers_drain();
    put_back(&frozen_events, &events);
    put_back(&frozen_unsettled, &unsettled);
    if (!list_empty(&events) || !list_empty(&unsettled))
        start_work();
}

/* ---- Having it watch. ---- */

/* The host's file that can change under this one, or NULL. */
static struct host_file *changeable(const struct dentry *dentry)
{
    struct host_file *host = dentry_node(dentry)->host;

    return host && (!host->place || host->base_mode) ? host : NULL;
}

/*
 * The host says that a directory is removed only once our descriptor of it is closed, and can say
 * nothing of a file that it does not have yet. The nearest directory above tells of both.
 */
static int watch_from_above(struct watched *watched)
{
    const struct dentry *at = watched->dentry;

    while (at->parent && !dentry_node(at->parent)->host)
        at = at->parent;
    if (!at->parent || !changeable(at->parent) ||
        (!S_ISDIR(at->inode->mode) && watched->own.watch)) {
        host_watcher_stop(&watched->from_above);
        return HOST_WATCH_SAME;
    }

    const struct watched *above = dentry_node(at->parent)->watched;

    return above && above->own.watch && !list_linked(&above->link)
               ? host_watcher_start_beside(&watched->from_above, &above->own, at->name)
               : host_watcher_start(&watched->from_above, changeable(at->parent), at->name);
}

static bool leaves_deaf(int started)
{
    static bool has_told;

    if ((started == -ENOSPC || started == -EMFILE) && !has_told) {
        has_told = true;
        warden_notice("the host has no more inotify %s (fs.inotify.max_user_%s), so some of its "
                      "edits will be reported late",
                      started == -ENOSPC ? "watches" : "instances",
                      started == -ENOSPC ? "watches" : "instances");
    }
    return started == HOST_WATCH_PARTIAL ||
           (started < 0 && started != -ENOENT && started != -ESTALE);
}

static void poll_later(struct watched *watched)
{
    watched->due = time_now() + INTERVAL;
    list_append(&polled, &watched->link);
    if (!poller.armed)
        timer_arm(&poller, watched->due);
}

/* Its `link` is on no list. */
static void watch_on_host(struct watched *watched)
{
    struct host_file *host = changeable(watched->dentry);
    int own = host ? host_watcher_start(&watched->own, host, NULL) : HOST_WATCH_SAME;

    watched->may_have_missed |= own != HOST_WATCH_SAME;
    if (leaves_deaf(own) | leaves_deaf(watch_from_above(watched)))
        poll_later(watched);
}

/* A directory that the guest has made is joined to the host's by a lookup in it. */
static void look_up_again(struct dentry *dentry)
{
    for (struct dentry *done = NULL; done != dentry;) {
        struct dentry *at = dentry;
        AUTO_DENTRY struct dentry *found = NULL;

        while (at->parent && at->parent != done && !dentry_node(at->parent)->host)
            at = at->parent;
        if (at->entered)
            (void)!directory_find(at->parent, at->name, false, &found);
        if (!S_ISDIR(at->inode->mode) || at->deleted || directory_complete(at) ||
            !dentry_node(at)->host)
            return;
        done = at;
    }
}

static void watched_free(struct watched *watched)
{
    host_watcher_stop(&watched->own);
    host_watcher_stop(&watched->from_above);
    watched_forget_names(watched);
    list_remove(&watched->of_all);
    dentry_node(watched->dentry)->watched = NULL;
    dentry_unhold(watched->dentry, HOLD_PATH);
    heap_free(watched);
}

static bool is_wanted(const struct watched *watched)
{
    return !list_empty(&watched->dentry->inode->watches);
}

static void settle(struct watched *watched)
{
    if (is_wanted(watched))
        look_up_again(watched->dentry);
    list_remove(&watched->link);
    if (!is_wanted(watched))
        return watched_free(watched);
    watch_on_host(watched);
    if (watched->may_have_missed)
        watched_compare_all(watched, true);
    watched->may_have_missed = false;
}

/* ---- Telling the guest. ---- */

static void relay(const struct host_event *event)
{
    struct watched *watched = event->watched;
    struct host_file *host = dentry_node(watched->dentry)->host;
    const char *name = *event->name && !event->from_above ? event->name : NULL;

    /* Its times may not show this, if the last change was in the same tick. */
    if (host && name && (event->mask & (IN_CREATE | IN_DELETE | IN_MOVE)))
        host_note_change(host);
    if (event->from_above) {
        if (event->mask & IN_DELETE)
            watched_relay_removal(watched);
    } else if (event->may_be_echo) {
        watched_compare(watched, name);
    } else {
        watched_relay(watched, name, event->mask, event->cookie);
    }
    if (event->from_above || (event->mask & IN_IGNORED))
        unsettle(watched);
}

static void take_event(struct host_event *event)
{
    list_remove(&event->link);
    if (is_frozen(event->watched))
        return list_append(&frozen_events, &event->link);
    if (is_wanted(event->watched))
        relay(event);
    event_count--;
    heap_free(event);
}

/* A comparison comes after the events, which would otherwise tell again what it has found. */
static void work(struct timer *timer)
{
    nanos end = time_now() + SLICE;

    host_expire();
    for (struct host_event *event; (event = list_first(&events, struct host_event, link));) {
        take_event(event);
        if (time_now() > end)
            break;
    }
    while (list_empty(&events) && !list_empty(&unsettled) && time_now() <= end) {
        struct watched *watched = list_first(&unsettled, struct watched, link);

        if (is_frozen(watched)) {
            list_remove(&watched->link);
            list_append(&frozen_unsettled, &watched->link);
        } else {
            settle(watched);
        }
    }
    dentries_trim();
    if (!list_empty(&events) || !list_empty(&unsettled))
        start_work();
}

static void poll_due(struct timer *timer)
{
    nanos start = time_now(), now = start;
    struct watched *watched;

    while ((watched = list_first(&polled, struct watched, link)) && watched->due <= now &&
           now - start < SLICE) {
        list_remove(&watched->link);
        poll_later(watched);
        if (!is_frozen(watched))
            watched_compare_all(watched, true);
        now = time_now();
    }
    dentries_trim();
    timer_arm(timer, watched ? MAX(watched->due, now + REST_FACTOR * MIN(now - start, 50 * SLICE))
                             : NEVER);
}

/* ---- For the overlay. ---- */

int host_events_follow(struct dentry *dentry)
{
    struct node *node = dentry_node(dentry);
    struct watched *watched = node->watched;

    if (!node_overlay(node)->has_host || node_overlay(node)->host.public_only ||
        !list_empty(&node->inode.watches))
        return 0;
    if (!watched) {
        if (!(watched = node->watched = heap_new(struct watched)))
            return -ENOMEM;
        watched->dentry = dentry_hold(dentry, HOLD_PATH);
        watched->own.notify = hear_own;
        watched->from_above.notify = hear_from_above;
        list_append(&all_watched, &watched->of_all);
        host_watchers_overflowed = lose_all_events;
        node->inode.fs->thawing = thawing;
        call_hiding(node, prepare, node);
    }
    list_remove(&watched->link);
    watch_on_host(watched);
    host_expire(); /* what came before the host's watch has no event */
    watched_compare_all(watched, false);
    watched->may_have_missed = false;
    return 0;
}

void host_events_note(struct inode *inode, const char *name)
{
    if (node_of(inode)->watched)
        watched_note(node_of(inode)->watched, name);
}

void host_events_reconsider(struct inode *inode)
{
    if (node_of(inode)->watched)
        unsettle(node_of(inode)->watched);
}
