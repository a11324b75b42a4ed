/*
 * A process's timers that send signals: the three interval timers, POSIX timers and RLIMIT_CPU.
 *
 * A periodic timer is armed again only when its signal leaves the queue, and counts the periods
 * that it missed. However short the period, the sentry works no faster than the guest takes
 * signals.
 */
#pragma once

#include "sentry/time/clock.h"

struct timer_setting {
    nanos value; /* 0: disarmed */
    nanos interval;
};

/* Whom a timer tells, and how. */
struct timer_notice {
    int signal; /* 0: nobody */
    pid_t tid;  /* 0: the process */
    union sigval value;
};

struct signal_timer;

/* ITIMER_REAL, ITIMER_VIRTUAL or ITIMER_PROF. NULL without memory. */
struct signal_timer *itimer_of(struct process *process, int which);

/* Returns the new timer's id, or -EAGAIN. A NULL `notice` sends SIGALRM with the id as its value.
 */
MUST_CHECK int posix_timer_new(struct process *process, struct clock clock,
                               const struct timer_notice *notice);
struct signal_timer *posix_timer_find(const struct process *process, int id);
void posix_timer_free(struct signal_timer *timer);

struct timer_setting signal_timer_get(const struct signal_timer *timer);
/* -ESRCH if the subject of its clock is gone. */
MUST_CHECK int signal_timer_set(struct signal_timer *timer, struct timer_setting setting,
                                bool absolute);
/* The periods missed before the signal that was last delivered. */
int signal_timer_overruns(const struct signal_timer *timer);

/* Call whenever RLIMIT_CPU has changed, and for a new child, which inherits no timer. */
MUST_CHECK int timers_apply_cpu_limit(struct process *process);

extern const struct lifecycle_ops timers_lifecycle;
