/* Waiting for a guest to act. Time in which the warden has the guests stopped does not count. */
#pragma once

#include "abi/warden/client.h"
#include "base/timer.h"

/* Zero it and set `expired`. */
struct thawed_timer {
    void (*expired)(struct thawed_timer *wait);
    struct timer timer;
    struct warden_query query;
    nanos half;
    nanos ends; /* by the warden's clock; 0 during the first half */
};

/* Starts, or starts again. */
void thawed_timer_start(struct thawed_timer *wait, nanos span);
void thawed_timer_cancel(struct thawed_timer *wait);
