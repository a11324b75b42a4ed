/*
 * REQUEST_WATCH. The sentry's filter has no room for inotify's calls, so the warden makes them, on
 * one instance whose events the sentry reads.
 */
#pragma once

#include <stdint.h>
#include <sys/inotify.h>

enum watch_op {
    WATCH_OPEN,   /* replies with the instance, which is non-blocking */
    WATCH_ADD,    /* carries a file or a directory, open to read. Replies with a watch_reply */
    WATCH_REMOVE, /* also for one that the host has ended; no reply */
};

struct watch_request {
    uint32_t op;
    int32_t wd; /* to remove */
};

struct watch_reply {
    int32_t wd;
    uint32_t is_remote; /* the host does not hear of every change to it */
};

/* Changes only: who reads what on the host is not the sandbox's to know. */
#define WATCH_EVENTS                                                                               \
    (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE | IN_DELETE_SELF |   \
     IN_MOVE_SELF | IN_EXCL_UNLINK)
