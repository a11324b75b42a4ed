/* Waiting for a guest to act. Time in which the warden has the guests stopped does not count. */
#pragma once

#include "base/timer.h"

/* Zero it and set `timer.fire`, which must begin by asking thawed_timer_expired. */
struct thawed_timer {
    struct timer timer;
    nanos half;
    nanos ends; /* by the warden's clock; 0 during the first half */
};

/* Starts, or starts again. */
void thawed_timer_start(struct thawed_timer *wait, nanos span);
/* If not, the timer has been armed again. */
bool thawed_timer_expired(struct thawed_timer *wait);
