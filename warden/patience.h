/*
 * How long to wait for the sentry. The clock cannot tell a broken one from one that the host is
 * starving, so it is charged by what it does with the time.
 */
#pragma once

#include "base/timer.h"

struct patience {
    nanos left;
    /* Called after each charge. It may change `left`, and the wait is over once that is spent. */
    void (*review)(struct patience *patience);
    void (*run_out)(void);

    /* Private. */
    struct timer timer;
    nanos cpu_time;
};

/* Has the sentry run until patience_stop, even if its guests are frozen. */
void patience_start(struct patience *patience);
void patience_stop(struct patience *patience);
