/* Time as signed nanoseconds, and one-shot timers on the monotonic clock. */
#pragma once

#include <bsd/sys/tree.h>
#include <time.h>

#include "base/compiler.h"

typedef int64_t nanos;

#define MICROSECOND ((nanos)1000)
#define MILLISECOND ((nanos)1000000)
#define SECOND      ((nanos)1000000000)
#define NEVER       INT64_MAX

nanos time_on(clockid_t clock); /* -1 if there is no such clock */
nanos time_now(void);           /* CLOCK_MONOTONIC */
nanos time_real(void);

/* The real time, and the processor's time-stamp counter, which a guest's stub can read too. */
struct moment {
    nanos time;
    uint64_t ticks;
};

struct moment moment_now(void);
/* When the counter read `ticks`, which was between `since` and now. Now, if it cannot have been. */
nanos time_at_ticks(struct moment since, uint64_t ticks);
/* Makes time_real answer with this time, for something done earlier; 0 ends that. */
void time_backdate(nanos time);

nanos time_add(nanos a, nanos b); /* saturates at NEVER */
bool timespec_valid(struct timespec ts);
nanos timespec_to_nanos(struct timespec ts); /* of a valid one; saturates at NEVER */
struct timespec nanos_to_timespec(nanos time);

/* Zero it and set `fire`, which runs under the sentry's lock with no current call. */
struct timer {
    RB_ENTRY(timer) node;
    nanos deadline;
    bool armed;
    void (*fire)(struct timer *timer);
};

/* Arms or moves a timer. NEVER cancels it. */
void timer_arm(struct timer *timer, nanos deadline);
void timer_cancel(struct timer *timer);

/* For the event loop: the earliest deadline, and firing each timer that is due at `now`. */
nanos timers_next(void);
void timers_run(nanos now);
