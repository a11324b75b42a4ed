/* Repeats an operation for a set time, and counts. */
#pragma once

#include "base/compiler.h"

/* Zero it and set `duration`. The first tenth or so of that is warm-up, and is not timed. */
struct stopwatch {
    double duration; /* seconds */

    double elapsed;      /* seconds that the `timed` operations took */
    uint64_t timed, all; /* operations, without and with the warm-up */

    /* Private. */
    double started;
    uint64_t batch, left;
    bool warm;
};

double seconds_now(void);
bool stopwatch_next_batch(struct stopwatch *watch);

/* Reads the clock only between batches, since the cheapest operations cost less than it does. */
static inline bool stopwatch_running(struct stopwatch *watch)
{
    return likely(watch->left--) || stopwatch_next_batch(watch);
}
