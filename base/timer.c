#include "base/timer.h"
#include "arch/cpu.h"

static int compare_timers(const struct timer *a, const struct timer *b)
{
    if (a->deadline != b->deadline)
        return a->deadline < b->deadline ? -1 : 1;
    return (a > b) - (a < b);
}

static RB_HEAD(timer_tree, timer) timers;
RB_GENERATE_INTERNAL(timer_tree, timer, node, compare_timers, __attribute__((unused)) static)

nanos time_on(clockid_t clock)
{
    struct timespec ts;
    return clock_gettime(clock, &ts) == 0 ? timespec_to_nanos(ts) : -1;
}

nanos time_now(void)
{
    return time_on(CLOCK_MONOTONIC);
}

static nanos backdated;

void time_backdate(nanos time)
{
    backdated = time;
}

nanos time_real(void)
{
    return backdated ?: time_on(CLOCK_REALTIME);
}

struct moment moment_now(void)
{
    return (struct moment){time_on(CLOCK_REALTIME), cpu_ticks()};
}

nanos time_at_ticks(struct moment since, uint64_t ticks)
{
    struct moment now = moment_now();
    uint64_t span = now.ticks - since.ticks;
    uint64_t elapsed = ticks - since.ticks;
    if (elapsed >= span || now.time <= since.time)
        return now.time;
    return since.time + (nanos)((double)(now.time - since.time) * ((double)elapsed / (double)span));
}

nanos time_add(nanos a, nanos b)
{
    nanos sum;
    if (__builtin_add_overflow(a, b, &sum))
        return b > 0 ? NEVER : INT64_MIN;
    return sum;
}

bool timespec_valid(struct timespec ts)
{
    return ts.tv_sec >= 0 && ts.tv_nsec >= 0 && ts.tv_nsec < SECOND;
}

nanos timespec_to_nanos(struct timespec ts)
{
    nanos whole;
    return __builtin_mul_overflow(ts.tv_sec, SECOND, &whole) ? NEVER : time_add(whole, ts.tv_nsec);
}

struct timespec nanos_to_timespec(nanos time)
{
    struct timespec ts = {.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
    if (ts.tv_nsec < 0) {
        ts.tv_sec--;
        ts.tv_nsec += SECOND;
    }
    return ts;
}

void timer_cancel(struct timer *timer)
{
    if (timer->armed)
        RB_REMOVE(timer_tree, &timers, timer);
    timer->armed = false;
}

void timer_arm(struct timer *timer, nanos deadline)
{
    timer_cancel(timer);
    timer->deadline = deadline;
    if (deadline != NEVER) {
        timer->armed = true;
        RB_INSERT(timer_tree, &timers, timer);
    }
}

nanos timers_next(void)
{
    struct timer *first = RB_MIN(timer_tree, &timers);
    return first ? first->deadline : NEVER;
}

void timers_run(nanos now)
{
    struct timer *timer;
    while ((timer = RB_MIN(timer_tree, &timers)) && timer->deadline <= now) {
        timer_cancel(timer);
        timer->fire(timer);
    }
}
