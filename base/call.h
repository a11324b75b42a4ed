/*
 * The syscall being served, and how it blocks.
 *
 * A handler never sleeps. One that cannot finish names what it waits for and
 * returns -EWAIT. The call is parked, and the handler runs again from the top, with the same
 * arguments, after a wake-up, at its deadline, or when a signal interrupts it. Subscriptions last
 * for one attempt; the public fields of `struct call` last until the call ends.
 *
 * Work that no guest asked for, and that needs the warden's word, waits in the same way, as an
 * internal call (call_run).
 */
#pragma once

#include "base/timer.h"
#include "base/wait.h"

/* Results that park a call. They differ in what a signal handler does to it. */
enum {
    EWAIT = 512,           /* restarts under SA_RESTART, and otherwise fails with EINTR */
    EWAIT_NO_RESTART,      /* always fails with EINTR */
    EWAIT_UNINTERRUPTIBLE, /* the handler waits until the call ends */
    EDONE,         /* not a wait: the handler has disposed of the call, and perhaps of its task */
    ERESTART_CALL, /* not a wait: run the signal handler, then make the call again */
};

static inline bool call_is_wait(long result)
{
    return result <= -EWAIT && result >= -EWAIT_UNINTERRUPTIBLE;
}

struct call {
    bool retried;     /* this is not the first attempt */
    bool interrupted; /* a signal handler is due: a wait that is returned now ends the call */
    size_t progress;  /* bytes moved so far; an interrupted call returns them, if any */
    nanos deadline;   /* retry at this time; NEVER at first */
    nanos not_before; /* see vfs/core/pace.h */
    void *state;      /* the handler's own, passed to `drop_state` however the call ends */
    void (*drop_state)(void *state);

    /* This attempt has gone on without an answer of the warden's, and its result does not count. */
    bool lacks_answer;
    bool polls;         /* it has only looked at files so far, so their `poll` may set that */
    unsigned questions; /* that the warden has yet to answer */

    /* Private to call.c. */
    int (*attempt)(struct call *call); /* of an internal call that is under way */
    nanos since;
    struct list subscriptions, notes, ready_link;
    struct timer timer;
    nanos turn_began, retry_at;
    uint64_t round; /* of calls_retry_woken, and the attempts in it */
    unsigned attempts;
};

/* NULL in timers and host events, unless they run an internal call. */
extern struct call *current_call;

/* Subscribes the current call to a queue. Returns -EWAIT, or -ENOMEM. */
MUST_CHECK int call_wait(struct wait_queue *queue, unsigned events);

/* The same for a call that a signal handler always interrupts. */
MUST_CHECK static inline int call_wait_no_restart(struct wait_queue *queue, unsigned events)
{
    int result = call_wait(queue, events);
    return result == -EWAIT ? -EWAIT_NO_RESTART : result;
}

/* For what nothing announces: the current call is tried again in a moment. */
MUST_CHECK int call_wait_briefly(void);

/* For one that no signal handler interrupts. It cannot fail: without memory, the call polls. */
MUST_CHECK static inline int call_wait_uninterruptible(struct wait_queue *queue)
{
    return call_wait(queue, WAIT_ANY) == -EWAIT ? -EWAIT_UNINTERRUPTIBLE : call_wait_briefly();
}

/* What code below a handler remembers from one attempt to the next. It is dropped with the call. */
struct call_note {
    struct list link;
    uint64_t key;
    void (*drop)(struct call_note *note); /* if null, heap_free */
    /* Optional. Once the handler has its result: 0, a wait, or an error to give in its place. */
    long (*finish)(struct call_note *note);
};

void call_add_note(struct call_note *note);
struct call_note *call_find_note(uint64_t key); /* or NULL */
void call_drop_notes(struct call *call);

/* When the current call first asked this. All that the warden has told it is no older. */
nanos call_since(void);

/* To be asked before acting on what may have been missing: see `lacks_answer`. 0, or a wait. */
MUST_CHECK static inline int call_check_answers(void)
{
    return current_call && current_call->lacks_answer ? -EWAIT_UNINTERRUPTIBLE : 0;
}

/* On the first attempt, sets the deadline to `timeout` from now. True once it has passed. */
bool call_timed_out(nanos timeout);

/* One step of a long transfer. It fills any pipe. */
#define CALL_SLICE_BYTES MIB

/*
 * For a handler between two steps of a job that may be long, with `progress` up to date. Returns 0
 * to go on, or -EWAIT to be run again once others have had the sentry's lock.
 */
MUST_CHECK int call_yield(void);

/*
 * Makes an attempt at an internal call now, and others on each wake-up until one returns no wait.
 * `call` is zeroed at first, and may be under way already. call_end cancels it. An attempt that has
 * ended and freed its call returns -EDONE. True if the call is parked.
 */
bool call_run(struct call *call, int (*attempt)(struct call *call));

/* For the dispatcher. */
void call_begin(struct call *call);
void call_park(struct call *call);   /* arms the deadline */
void call_unpark(struct call *call); /* drops subscriptions, the timer and any wake-up */
long call_finish(struct call *call); /* as `call_note.finish`, for all of them */
void call_end(struct call *call);
void call_wake(struct call *call);
void calls_set_retry(void (*retry)(struct call *call));
void calls_retry_woken(void);
