/*
 * The host has one watch for each inode, however many here want it. The warden is asked with the
 * lock held, so that no watch is removed between its answer and the use of that.
 */
#include "vfs/host/watch.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "abi/warden/watch.h"
#include "base/heap.h"
#include "base/loop.h"

#define READS_MAX 64 /* enough for the host's whole queue, unless that is being refilled */

/* Those who want all of a watch's events, or those of one name. */
struct host_watch {
    struct hash_node by_key;
    int wd;
    struct list watchers;
    struct host_watcher of_whole; /* for a name: keeps the host's watch, and hears nothing */
};

void (*host_watchers_overflowed)(void);

static struct hash_table watches;

/* The keyed hash stands for the two. */
static uint64_t key_of(int wd, const char *name)
{
    return hash_bytes(name, strlen(name), wd);
}

static struct host_watch *find(int wd, const char *name)
{
    return hash_lookup(&watches, key_of(wd, name), struct host_watch, by_key);
}

static void notify_all(const struct host_watch *watch, const struct inotify_event *event)
{
    if (!watch)
        return;
    list_for_each(watcher, &watch->watchers, struct host_watcher, link)
        if (watcher->notify)
            watcher->notify(watcher, event);
}

static struct watch instance = {.fd = -1};

static bool read_events(void)
{
    _Alignas(struct inotify_event) char buffer[16 * KIB];
    ssize_t len = read(instance.fd, buffer, sizeof buffer);

    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *event = (struct inotify_event *)(buffer + at);

        if (event->mask & IN_Q_OVERFLOW)
            host_watchers_overflowed();
        if (event->mask & (IN_CREATE | IN_DELETE | IN_MOVE))
            notify_all(find(event->wd, event->name), event);
        notify_all(find(event->wd, ""), event);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return len > 0;
}

static void events_ready(struct watch *watch, unsigned events)
{
    read_events();
}

void host_watchers_drain(void)
{
    for (int left = READS_MAX; instance.fd >= 0 && read_events(); left--)
        if (!left)
            return host_watchers_overflowed();
}

/* It is tried once. */
static int open_instance(void)
{
    static int error = 1;
    struct watch_request request = {.op = WATCH_OPEN};

    if (error > 0) {
        instance.ready = events_ready;
        error = (int)warden_ask(REQUEST_WATCH, &(struct warden_exchange){&request, sizeof request,
                                                                         .reply_fd = &instance.fd})
                    ?: watch_set(&instance, EPOLLIN);
    }
    return error;
}

static int ask_to_add(struct host_file *file, struct watch_reply *reply)
{
    struct watch_request request = {.op = WATCH_ADD};
    int error = open_instance();

    if (error)
        return error;

    int fd = S_ISDIR(file->type) ? host_open_listing(file) : host_descriptor(file);

    if (fd < 0)
        return fd;

    long len =
        warden_ask(REQUEST_WATCH, &(struct warden_exchange){&request, sizeof request, &fd, reply,
                                                            .reply_size = sizeof *reply});

    if (S_ISDIR(file->type))
        close(fd);
    return (int)MIN(len, 0);
}

static void ask_to_remove(int wd)
{
    struct watch_request request = {WATCH_REMOVE, wd};

    warden_tell(REQUEST_WATCH, 0, &request, sizeof request);
}

/* It may be on another, which the caller then leaves. False without memory. */
static bool join(struct host_watcher *watcher, int wd,
                 const char *name) /* NOLINT(misc-no-recursion) */
{
    struct host_watch *watch = find(wd, name);

    if (!watch) {
        if (!(watch = heap_new(struct host_watch)) || (*name && !join(&watch->of_whole, wd, ""))) {
            heap_free(watch);
            return false;
        }
        watch->wd = wd;
        hash_insert(&watches, &watch->by_key, key_of(wd, name));
    }
    list_remove(&watcher->link);
    list_append(&watch->watchers, &watcher->link);
    watcher->watch = watch;
    return true;
}

static void free_if_unwanted(struct host_watch *watch)
{
    while (watch && list_empty(&watch->watchers)) {
        struct host_watch *whole = watch->of_whole.watch;

        if (!whole)
            ask_to_remove(watch->wd);
        list_remove(&watch->of_whole.link);
        hash_remove(&watches, &watch->by_key);
        heap_free(watch);
        watch = whole;
    }
}

void host_watcher_stop(struct host_watcher *watcher)
{
    list_remove(&watcher->link);
    free_if_unwanted(TAKE(watcher->watch));
}

static int move_to(struct host_watcher *watcher, int wd, const char *name)
{
    struct host_watch *before = watcher->watch;

    if (!join(watcher, wd, name)) {
        if (!find(wd, ""))
            ask_to_remove(wd);
        host_watcher_stop(watcher);
        return -ENOMEM;
    }
    if (watcher->watch == before)
        return HOST_WATCH_SAME;
    free_if_unwanted(before);
    return HOST_WATCH_NEW;
}

int host_watcher_start(struct host_watcher *watcher, struct host_file *file, const char *name)
{
    struct watch_reply reply = {0};
    int result = ask_to_add(file, &reply);

    if (result)
        host_watcher_stop(watcher);
    else
        result = move_to(watcher, reply.wd, name ?: "");
    return result >= 0 && reply.is_remote ? HOST_WATCH_PARTIAL : result;
}

int host_watcher_start_beside(struct host_watcher *watcher, const struct host_watcher *other,
                              const char *name)
{
    return move_to(watcher, other->watch->wd, name);
}
