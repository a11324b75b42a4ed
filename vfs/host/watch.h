/* The host kernel's inotify events for its files, by way of the warden (abi/warden/watch.h). */
#pragma once

#include <sys/inotify.h>

#include "vfs/host/host.h"

/* Zero it, and set `notify`, which must start or stop no watcher. */
struct host_watcher {
    void (*notify)(struct host_watcher *watcher, const struct inotify_event *event);
    struct host_watch *watch; /* NULL unless it is started */
    struct list link;
};

enum host_watch_start {
    HOST_WATCH_SAME,    /* it was on that very file already, so it has missed nothing */
    HOST_WATCH_NEW,     /* from now on */
    HOST_WATCH_PARTIAL, /* it will not hear what other machines do */
};

/*
 * Has it hear of all changes to `file` and to what is in that; or with a `name`, only when that
 * comes or goes in the directory `file`. On failure it is stopped, and this returns -errno.
 */
MUST_CHECK int host_watcher_start(struct host_watcher *watcher, struct host_file *file,
                                  const char *name);
/* The same for a name in the directory that `other`, which is started, is on. That is quicker. */
MUST_CHECK int host_watcher_start_beside(struct host_watcher *watcher,
                                         const struct host_watcher *other, const char *name);
void host_watcher_stop(struct host_watcher *watcher);

/* Passes on, at once, the events that the host has queued. */
void host_watchers_drain(void);
/* Is called in place of the events that the host had no room for. */
extern void (*host_watchers_overflowed)(void);
