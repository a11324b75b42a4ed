/*
 * How long to wait for the sentry. The clock cannot tell a broken one from one that the host is
 * starving, so it is charged by what it does with the time.
 */
#pragma once

#include "base/timer.h"

struct grace {
    nanos left;
    nanos charged; /* the last time */
    /* Called after each charge. It may change `left`, and the wait is over once that is spent. */
    void (*review)(struct grace *grace);
    void (*run_out)(void);
    struct timer timer;

    /* Private. */
    nanos cpu_time;
};

/* Has the sentry run until the timer is cancelled, even if its guests are frozen. */
void grace_start(struct grace *grace);
