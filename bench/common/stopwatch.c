#include "bench/common/stopwatch.h"

#include <time.h>

#define BATCH_SECONDS 0.002
#define WARM_UP_SHARE 0.1

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool stopwatch_next_batch(struct stopwatch *watch)
{
    double now = seconds_now();
    if (!watch->batch)
        watch->started = now;
    double before = watch->elapsed;
    watch->elapsed = now - watch->started;
    watch->all += watch->batch;
    watch->timed += watch->batch;
    if (watch->warm && watch->elapsed >= watch->duration)
        return false;

    if (watch->elapsed - before < BATCH_SECONDS)
        watch->batch = MAX(1, watch->batch * 2);
    if (!watch->warm && watch->elapsed > watch->duration * WARM_UP_SHARE) {
        watch->warm = true;
        watch->started = now;
        watch->elapsed = 0;
        watch->timed = 0;
    }
    watch->left = watch->batch - 1;
    return true;
}
