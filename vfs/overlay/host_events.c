#include "vfs/overlay/host_events.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/heap.h"
#include "vfs/core/inotify.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/identity.h"

/* Looking takes the lock for a slice at a time, and about a fiftieth of the time. */
#define INTERVAL    (200 * MILLISECOND)
#define SLICE       (2 * MILLISECOND)
#define REST_FACTOR 50

/* What of a file an event would tell of. */
struct look {
    ino_t ino;
    mode_t mode;
    uid_t uid;
    gid_t gid;
    off_t size;
    nanos mtime;
};

struct known_name {
    struct list link;
    struct hash_node by_name;
    struct look look;
    bool found; /* by the scan that is under way */
    char name[];
};

struct watched {
    struct list link;
    struct dentry *dentry;
    nanos due;
    struct look look;
    bool gone;
    struct list names;
    struct hash_table by_name;
};

static struct list all_watched; /* by when they are due */

static struct look look_at(const struct inode *inode)
{
    struct look look = {inode->ino, inode->mode, inode->uid, inode->gid, 0, 0};

    if (!S_ISDIR(inode->mode)) {
        look.size = inode->size;
        look.mtime = timespec_to_nanos(inode->mtime);
    }
    return look;
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(name, strlen(name), 0);
}

/* The keyed hash stands for the name. */
static struct known_name *find_name(struct watched *watched, const char *name)
{
    return hash_lookup(&watched->by_name, hash_name(name), struct known_name, by_name);
}

static void forget_name(struct watched *watched, struct known_name *known)
{
    list_remove(&known->link);
    hash_remove(&watched->by_name, &known->by_name);
    heap_free(known);
}

static bool learn_name(struct watched *watched, const struct dentry *entry)
{
    size_t size = strlen(entry->name) + 1;
    struct known_name *known = find_name(watched, entry->name);

    if (!known) {
        if (!(known = heap_alloc(sizeof *known + size)))
            return false;
        memcpy(known->name, entry->name, size);
        list_append(&watched->names, &known->link);
        hash_insert(&watched->by_name, &known->by_name, hash_name(known->name));
    }
    known->look = look_at(entry->inode);
    known->found = true;
    return true;
}

void host_events_note(struct inode *inode, const char *name)
{
    struct watched *watched = node_of(inode)->watched;

    if (!watched)
        return;
    if (!name) {
        watched->look = look_at(inode);
        return;
    }

    struct dentry *entry = dentry_cached(watched->dentry, name);
    struct known_name *known = find_name(watched, name);

    if (entry && entry->inode && !directory_unlists(entry, false))
        learn_name(watched, entry);
    else if (known)
        forget_name(watched, known);
}

/* The events that would have made one file's look into the other. */
static uint32_t events_between(struct look old, struct look now)
{
    uint32_t events =
        old.mode != now.mode || old.uid != now.uid || old.gid != now.gid ? IN_ATTRIB : 0;

    if (old.size != now.size || old.mtime != now.mtime)
        events |= S_ISREG(now.mode) ? IN_MODIFY | IN_CLOSE_WRITE : IN_ATTRIB;
    return events;
}

/* With no name, the events are the watched file's own. */
static void report(struct watched *watched, const char *name, mode_t mode, uint32_t events)
{
    static const uint32_t in_order[] = {IN_DELETE, IN_CREATE,      IN_MOVED_TO, IN_MODIFY,
                                        IN_ATTRIB, IN_CLOSE_WRITE, IN_MOVE_SELF};

    for (size_t i = 0; i < ARRAY_SIZE(in_order); i++)
        if (events & in_order[i])
            inotify_report_name(watched->dentry->inode, name, mode, in_order[i], 0);
}

/* Bytes in memory are the guest's, which has told of its own changes. */
static bool is_guests(struct inode *inode)
{
    const struct node *node = node_of(inode);

    return !node->host || (S_ISREG(inode->mode) && node->contents.copied && node->changed);
}

static void scan_entry(struct watched *watched, const struct dentry *entry, bool reporting)
{
    const struct known_name *known = find_name(watched, entry->name);
    struct look now = look_at(entry->inode);
    uint32_t events = IN_CREATE | (S_ISREG(now.mode) ? IN_MODIFY | IN_CLOSE_WRITE : 0);

    if (known)
        events = known->look.ino == now.ino ? events_between(known->look, now) : IN_MOVED_TO;
    if (learn_name(watched, entry) && reporting && !entry->mounts && !is_guests(entry->inode))
        report(watched, entry->name, now.mode, events);
}

static void scan_directory(struct watched *watched, bool reporting)
{
    struct dentry *dir = watched->dentry;
    char name[NAME_MAX + 1];

    if (dir->deleted || directory_complete(dir))
        return;
    list_for_each(known, &watched->names, struct known_name, link)
        known->found = false;
    for (struct dentry *at = directory_next(dir, NULL), *next; at; at = next) {
        AUTO_DENTRY struct dentry *entry = NULL;

        next = directory_next(dir, at);
        *stpncpy(name, at->name, NAME_MAX) = '\0';

        int error = directory_find(dir, name, false, &entry);

        if (error && error != -ENOENT)
            return;
        if (!error && !directory_unlists(entry, false))
            scan_entry(watched, entry, reporting);
    }
    list_for_each(known, &watched->names, struct known_name, link) {
        mode_t mode = known->look.mode;

        if (known->found)
            continue;
        *stpncpy(name, known->name, NAME_MAX) = '\0';
        forget_name(watched, known);
        report(watched, name, mode, reporting ? IN_DELETE : 0);
    }
}

static void scan(struct watched *watched, bool reporting)
{
    struct dentry *dentry = watched->dentry;
    struct node *node = dentry_node(dentry);
    bool gone = !node_recheck(node) && !dentry->deleted && !identity_outlives_name(dentry);
    struct look now = look_at(&node->inode);
    uint32_t events = is_guests(&node->inode) ? 0 : events_between(watched->look, now);

    if (gone && !watched->gone)
        events |= node->host->unlinked ? IN_ATTRIB : IN_MOVE_SELF;
    watched->look = now;
    watched->gone = gone;
    if (S_ISDIR(now.mode))
        scan_directory(watched, reporting);
    if (!reporting)
        return;
    report(watched, NULL, now.mode, events);
    if (gone)
        inotify_report_if_gone(&node->inode);
}

static void watched_free(struct watched *watched)
{
    list_for_each(known, &watched->names, struct known_name, link)
        forget_name(watched, known);
    dentry_node(watched->dentry)->watched = NULL;
    dentry_unhold(watched->dentry, HOLD_PATH);
    heap_free(watched);
}

static void enqueue(struct watched *watched)
{
    watched->due = time_now() + INTERVAL;
    list_append(&all_watched, &watched->link);
}

static void scan_due(struct timer *timer)
{
    nanos start = time_now(), now = start;
    struct watched *watched;

    while ((watched = list_first(&all_watched, struct watched, link)) && watched->due <= now &&
           now - start < SLICE) {
        list_remove(&watched->link);
        if (list_empty(&watched->dentry->inode->watches)) {
            watched_free(watched);
        } else {
            if (!watched->dentry->inode->fs->frozen)
                scan(watched, true);
            enqueue(watched);
        }
        now = time_now();
    }
    dentries_trim();
    if (watched)
        timer_arm(timer, MAX(watched->due, now + REST_FACTOR * MIN(now - start, 50 * SLICE)));
}

int host_events_follow(struct dentry *dentry)
{
    static struct timer timer = {.fire = scan_due};
    struct node *node = dentry_node(dentry);

    if (!node_overlay(node)->has_host || node_overlay(node)->host.public_only ||
        !list_empty(&node->inode.watches))
        return 0;
    if (!node->watched) {
        if (!(node->watched = heap_new(struct watched)))
            return -ENOMEM;
        node->watched->dentry = dentry_hold(dentry, HOLD_PATH);
        enqueue(node->watched);
    }
    scan(node->watched, false);
    if (!timer.armed)
        timer_arm(&timer, time_now() + INTERVAL);
    return 0;
}
