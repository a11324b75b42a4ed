/*
 * The sentry's lock, and the event loop that its first thread runs: host descriptors and timers.
 *
 * The rules of the lock are in sentry/platform/platform.h.
 */
#pragma once

#include "base/hash.h"
#include "base/list.h"
#include "base/timer.h"

MUST_CHECK int loop_init(void);
_Noreturn void loop_run(void); /* call with the lock held */
void loop_turn(void);          /* likewise: one wait, which a signal cuts short */

/* A thread that lasts as long as the process. It starts without the lock, and may take it. */
MUST_CHECK int loop_start_thread(void *(*run)(void *), void *argument);

void loop_lock(void);
/* Names the one function that is called each time the lock has been taken. */
void loop_on_lock(void (*hook)(void));
/*
 * First does the work that is due and retries the calls that were woken; afterwards, what
 * was deferred.
 * True if anything was.
 */
bool loop_unlock(void);

struct lock_use {
    uint64_t holds;
    nanos held;
};

/* From now on, each hold of the lock is added to `use`. */
void loop_measure_lock(struct lock_use *use);

/* Something that must wait until no handler or callback is half done. Zero it and set `run`. */
struct work {
    struct list link;
    void (*run)(struct work *work);
};

/* Does nothing if it is already due. */
void loop_schedule(struct work *work);

/*
 * A host call that wakes another thread. It is made after the lock is released, since that thread
 * may take this one's processor. `run` must touch nothing that the lock guards.
 */
struct deferred {
    void (*run)(const struct deferred *call);
    uint64_t words[3];
};

void loop_defer(struct deferred call);
/* Defers waking every guest thread that waits on a word of the arena. */
void loop_wake_futex(uint32_t *word);

/*
 * Work that may wait for another process. This thread runs it without the lock, after all that it
 * has deferred, and before loop_unlock returns. It may take the lock.
 */
void loop_defer_blocking(struct work *work);

/* Interest in a host descriptor. Zero it, and set `fd` and `ready`. */
struct watch {
    int fd;
    unsigned events;
    void (*ready)(struct watch *watch, unsigned events);
    struct hash_node by_serial;
};

/*
 * Sets the EPOLL* events to report, EPOLLET and EPOLLONESHOT included. Zero ends the watch, which
 * may then be freed, even from a callback; do that before closing the descriptor.
 */
MUST_CHECK int watch_set(struct watch *watch, unsigned events);
void watch_stop(struct watch *watch);
