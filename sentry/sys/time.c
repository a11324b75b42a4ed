/* Reading clocks and sleeping. Guests read the host's clocks through the vDSO, and set none. */
#include <sys/time.h>
#include <sys/timex.h>

#include "base/heap.h"
#include "sentry/sys/syscall.h"
#include "sentry/time/clock.h"

static int put_timespec(guest_ptr to, nanos time)
{
    struct timespec value = nanos_to_timespec(time);
    return copy_out(to, &value, sizeof value);
}

static nanos get_timespec(guest_ptr from)
{
    return from.raw ? timeout_copy_in(from) : -EFAULT;
}

long sys_clock_gettime(struct task *t, const union arg *a)
{
    struct clock clock;
    int error = clock_resolve(t, a[0].i, &clock);
    if (error)
        return error;
    nanos now = clock_read(clock);
    return now < 0 ? -EINVAL : put_timespec(a[1].ptr, now);
}

long sys_clock_getres(struct task *t, const union arg *a)
{
    struct clock clock;
    int error = clock_resolve(t, a[0].i, &clock);
    if (error || !a[1].ptr.raw)
        return error;

    /* The vDSO knows the host's tick without a syscall. */
    struct timespec resolution = {.tv_nsec = 1};
    if (a[0].i == CLOCK_REALTIME_COARSE || a[0].i == CLOCK_MONOTONIC_COARSE)
        clock_getres(a[0].i, &resolution);
    return copy_out(a[1].ptr, &resolution, sizeof resolution);
}

long sys_clock_settime(struct task *t, const union arg *a)
{
    struct clock clock;
    if (a[0].i != CLOCK_REALTIME && a[0].i >= 0)
        return -EINVAL;
    nanos time = get_timespec(a[1].ptr);
    return time < 0 ? time : clock_resolve(t, a[0].i, &clock) ?: -EPERM;
}

long sys_settimeofday(struct task *t, const union arg *a)
{
    struct timeval time = {0};
    struct timezone zone;

    if (copy_optional_in(&time, a[0].ptr, sizeof time) ||
        copy_optional_in(&zone, a[1].ptr, sizeof zone))
        return -EFAULT;
    return timeval_to_nanos(time) < 0 ? -EINVAL : -EPERM;
}

long sys_gettimeofday(struct task *t, const union arg *a)
{
    struct timeval now = nanos_to_timeval(time_real());
    struct timezone utc = {0};
    return copy_optional_out(a[0].ptr, &now, sizeof now)
               ?: copy_optional_out(a[1].ptr, &utc, sizeof utc);
}

long sys_time(struct task *t, const union arg *a)
{
    time_t now = time_on(CLOCK_REALTIME_COARSE) / SECOND;
    return copy_optional_out(a[0].ptr, &now, sizeof now) ?: now;
}

/* Reports a clock that nobody disciplines, which is all that the guest can know. */
long sys_clock_adjtime(struct task *t, const union arg *a)
{
    enum {
        PHASE_LIMIT_US = 16000000,
        MAX_FREQUENCY = 500 << 16,
        ADJTIME_MODE = 0x8000
    };
    struct timex state;
    if (a[0].i != CLOCK_REALTIME)
        return clock_resolve(t, a[0].i, &(struct clock){0}) ?: -EOPNOTSUPP;
    if (copy_in(&state, a[1].ptr, sizeof state))
        return -EFAULT;
    if ((state.modes & ADJTIME_MODE) && !(state.modes & ADJ_OFFSET))
        return -EINVAL;
    if (state.modes && state.modes != ADJ_OFFSET_SS_READ)
        return -EPERM;

    state = (struct timex){
        .modes = state.modes,
        .maxerror = PHASE_LIMIT_US,
        .esterror = PHASE_LIMIT_US,
        .status = STA_UNSYNC,
        .constant = 2,
        .precision = 1,
        .tolerance = MAX_FREQUENCY,
        .time = nanos_to_timeval(time_real()),
        .tick = CLOCK_TICK / MICROSECOND,
    };
    return copy_out(a[1].ptr, &state, sizeof state) ? -EFAULT : TIME_ERROR;
}

struct sleep {
    struct alarm alarm;
    struct call *call; /* NULL once the alarm has rung */
};

static int sleep_over(struct alarm *alarm)
{
    call_wake(TAKE(container_of(alarm, struct sleep, alarm)->call));
    return 0;
}

static void sleep_free(void *sleep)
{
    alarm_cancel(&((struct sleep *)sleep)->alarm);
    heap_free(sleep);
}

static int sleep_begin(struct task *t, clockid_t id, bool absolute, guest_ptr request)
{
    struct clock clock;
    int error = id == CLOCK_THREAD_CPUTIME_ID ? -EOPNOTSUPP : clock_resolve_timed(t, id, &clock);
    nanos time = error ?: get_timespec(request);
    if (time < 0)
        return (int)time;
    if (clock.source == CLOCK_OF_THREAD && clock.id == t->tid)
        return -EINVAL;

    clock = absolute ? clock : clock_for_intervals(clock);
    nanos now = clock_read(clock);
    if (call_check_answers())
        return -EWAIT_UNINTERRUPTIBLE;
    struct sleep *sleep = heap_new(struct sleep);
    if (!sleep)
        return -ENOMEM;
    t->call.state = sleep;
    t->call.drop_state = sleep_free;
    *sleep = (struct sleep){{.clock = clock, .ring = sleep_over}, &t->call};
    alarm_set(&sleep->alarm, absolute ? time : time_add(now, time), false);
    return 0;
}

long sys_clock_nanosleep(struct task *t, const union arg *a)
{
    bool absolute = a[1].i & TIMER_ABSTIME;
    int error = t->call.state ? 0 : sleep_begin(t, a[0].i, absolute, a[2].ptr);
    if (error)
        return error;

    struct sleep *sleep = t->call.state;
    nanos left = sleep->call ? sleep->alarm.target - MAX(clock_read(sleep->alarm.clock), 0) : 0;
    if (left <= 0 || call_check_answers())
        return call_check_answers();
    call_drop_notes(&t->call); /* so that the next attempt reads the clock afresh */
    if (t->call.interrupted && !absolute && a[3].ptr.raw && put_timespec(a[3].ptr, left))
        return -EFAULT;
    return -EWAIT_NO_RESTART;
}
