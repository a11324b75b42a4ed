/* The guest's clocks, and alarms that ring when one reaches a given reading. */
#pragma once

#include "base/call.h"
#include "sentry/task/task.h"

enum clock_source {
    CLOCK_OF_HOST, /* the same that the vDSO reads */
    CLOCK_OF_PROCESS,
    CLOCK_OF_THREAD,
};

/* Names its subject by id, so it may outlive it. */
struct clock {
    enum clock_source source;
    int id;         /* the host's clock, a pid or a tid */
    bool user_only; /* leaves out CPU time spent in the host kernel */
};

#define MONOTONIC_CLOCK ((struct clock){.source = CLOCK_OF_HOST, .id = CLOCK_MONOTONIC})

/* The clock that `t` means by `id`, or -EINVAL. */
MUST_CHECK int clock_resolve(const struct task *t, clockid_t id, struct clock *out);
/* The same for sleeping or setting a timer, which some clocks cannot do. */
MUST_CHECK int clock_resolve_timed(const struct task *t, clockid_t id, struct clock *out);
/* Negative if its process or thread is gone. A thread's may ask the warden: see task_cpu_time. */
nanos clock_read(struct clock clock);
/* The same without asking, and so perhaps as it was when it was last read. */
nanos clock_last_read(struct clock clock);
/* The clock that measures an interval on `clock`: one that nobody can set. */
struct clock clock_for_intervals(struct clock clock);

/* Zero it and set `clock` and `ring`. The rest is private to clock.c. */
struct alarm {
    struct clock clock;
    int (*ring)(struct alarm *alarm); /* in an internal call; 0, or a wait to be rung again */
    nanos target;
    struct timer timer;
    struct call checking;
    bool polling;
};

/*
 * Arms or moves an alarm. It rings from the event loop, never from here. `lazy` is for one that the
 * guest can keep ringing at no cost to itself. That may be late: all such alarms together wake the
 * sentry at a bounded rate.
 */
void alarm_set(struct alarm *alarm, nanos target, bool lazy);
void alarm_cancel(struct alarm *alarm);

/* The guest's timespec at `at`; NEVER for a null pointer; or -EFAULT or -EINVAL. */
nanos timeout_copy_in(guest_ptr at);

/* Negative if it is not valid. */
nanos timeval_to_nanos(struct timeval time);
