/*
 * The sandbox's host processes, as the host kernel knows them. The sentry leads their process
 * group, and is the parent of all the others.
 */
#pragma once

#include <sys/types.h>

#include "base/timer.h"

/* `pid` is the sentry's. */
void guests_adopt(pid_t pid, bool in_pid_namespace);
pid_t guests_sentry(void); /* 0 before the launch, and after guests_destroy */

struct pids {
    const pid_t *items;
    size_t count;
};

/* For qsort: of two pids, or of two things that begin with one. */
int compare_pids(const void *a, const void *b);

/* The sentry's children, oldest first. Good until the next call. 0 or -errno. */
MUST_CHECK int guests_list(struct pids *out);

/* The host's id for a process or one of its threads, from the sentry's. -ESRCH unless a guest's. */
MUST_CHECK pid_t guests_find(pid_t inner_pid);
MUST_CHECK pid_t guests_find_thread(pid_t pid, pid_t inner_tid);
/* The other way, for a process of the list. 0 if it is gone. */
pid_t guests_inner_id(pid_t pid);

/* SIGKILL, for a process of the list. */
void guests_kill(pid_t pid);

/*
 * Stops the whole sandbox until every reason for it is gone. Either may be repeated. While it is
 * ending, flushing or reclaiming memory the sentry runs, as long as the warden can watch it.
 */
enum freeze_reason {
    FREEZE_JOB_CONTROL = 1 << 0,
    FREEZE_MEASURING = 1 << 1,
    FREEZE_THROTTLED = 1 << 2,
    FREEZE_STDERR_FULL = 1 << 3,
    FREEZE_WARDEN_BUSY = 1 << 4, /* with work that keeps it from checking the limits */
    FREEZE_ENDING = 1 << 5,
    FREEZE_FLUSHING = 1 << 6,
    FREEZE_RECLAIMING = 1 << 11,
    FREEZE_PAUSED = 1 << 12,
};
void guests_freeze(enum freeze_reason reason);
void guests_thaw(enum freeze_reason reason);
/* For a wait on the sentry: undoes any stop that would keep it from answering. */
void guests_wake_sentry(void);
/* The monotonic clock, less the time for which the guests have been frozen. */
nanos guests_thawed_time(void);

/* Kills them all, and waits until they are gone. */
void guests_destroy(void);
