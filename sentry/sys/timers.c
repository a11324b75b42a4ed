/* alarm, the interval timers and POSIX timers. */
#include "sentry/time/timers.h"

#include <sys/time.h>

#include "sentry/sys/syscall.h"

long sys_alarm(struct task *t, const union arg *a)
{
    struct signal_timer *timer = itimer_of(t->process, ITIMER_REAL);
    if (!timer)
        return -ENOMEM;
    nanos left = signal_timer_get(timer).value;
    int error = signal_timer_set(timer, (struct timer_setting){.value = a[0].u * SECOND}, false);
    if (error)
        return error;
    /* To the nearest second, but an alarm that was set never reads as zero. */
    return left ? MAX(time_add(left, SECOND / 2) / SECOND, 1) : 0;
}

static int put_itimerval(guest_ptr to, struct timer_setting setting)
{
    struct itimerval out = {
        .it_interval = nanos_to_timeval(setting.interval),
        .it_value = nanos_to_timeval(setting.value ? MAX(setting.value, MICROSECOND) : 0),
    };
    return copy_out(to, &out, sizeof out);
}

long sys_getitimer(struct task *t, const union arg *a)
{
    if (a[0].u > ITIMER_PROF)
        return -EINVAL;
    struct signal_timer *timer = itimer_of(t->process, a[0].i);
    return timer ? put_itimerval(a[1].ptr, signal_timer_get(timer)) : -ENOMEM;
}

long sys_setitimer(struct task *t, const union arg *a)
{
    struct itimerval in = {0};
    if (copy_optional_in(&in, a[1].ptr, sizeof in))
        return -EFAULT;
    struct timer_setting setting = {timeval_to_nanos(in.it_value),
                                    timeval_to_nanos(in.it_interval)};
    if (setting.value < 0 || setting.interval < 0 || a[0].u > ITIMER_PROF)
        return -EINVAL;

    struct signal_timer *timer = itimer_of(t->process, a[0].i);
    if (!timer)
        return -ENOMEM;
    struct timer_setting old = signal_timer_get(timer);
    int error = signal_timer_set(timer, setting, false);
    return error || !a[2].ptr.raw ? error : put_itimerval(a[2].ptr, old);
}

static int read_notice(const struct task *t, guest_ptr from, struct timer_notice *notice)
{
    struct sigevent event;
    if (copy_in(&event, from, sizeof event))
        return -EFAULT;
    *notice = (struct timer_notice){.value = event.sigev_value};
    if (event.sigev_notify == SIGEV_NONE)
        return 0;

    if (event.sigev_notify == SIGEV_THREAD_ID) {
        const struct task *target = task_find(event._sigev_un._tid);
        if (!target || target->process != t->process)
            return -EINVAL;
        notice->tid = target->tid;
    } else if (event.sigev_notify != SIGEV_SIGNAL && event.sigev_notify != SIGEV_THREAD) {
        return -EINVAL;
    }
    notice->signal = event.sigev_signo;
    return notice->signal > 0 && notice->signal <= SIGNAL_MAX ? 0 : -EINVAL;
}

long sys_timer_create(struct task *t, const union arg *a)
{
    struct timer_notice notice;
    struct clock clock;
    int error = a[1].ptr.raw ? read_notice(t, a[1].ptr, &notice) : 0;
    error = error ?: clock_resolve_timed(t, a[0].i, &clock);
    if (error)
        return error;

    int id = posix_timer_new(t->process, clock, a[1].ptr.raw ? &notice : NULL);
    if (id < 0)
        return id;
    error = copy_out(a[2].ptr, &id, sizeof id);
    if (error)
        posix_timer_free(posix_timer_find(t->process, id));
    return error;
}

static int put_itimerspec(guest_ptr to, struct timer_setting setting)
{
    struct itimerspec out = {nanos_to_timespec(setting.interval), nanos_to_timespec(setting.value)};
    return copy_out(to, &out, sizeof out);
}

long sys_timer_settime(struct task *t, const union arg *a)
{
    struct itimerspec in;
    if (!a[2].ptr.raw)
        return -EINVAL;
    if (copy_in(&in, a[2].ptr, sizeof in))
        return -EFAULT;
    struct signal_timer *timer = posix_timer_find(t->process, a[0].i);
    if (!timer || !timespec_valid(in.it_value) || !timespec_valid(in.it_interval))
        return -EINVAL;

    struct timer_setting old = a[3].ptr.raw ? signal_timer_get(timer) : (struct timer_setting){0};
    struct timer_setting setting = {timespec_to_nanos(in.it_value),
                                    timespec_to_nanos(in.it_interval)};
    int error = signal_timer_set(timer, setting, a[1].i & TIMER_ABSTIME);
    return error || !a[3].ptr.raw ? error : put_itimerspec(a[3].ptr, old);
}

long sys_timer_gettime(struct task *t, const union arg *a)
{
    const struct signal_timer *timer = posix_timer_find(t->process, a[0].i);
    return timer ? put_itimerspec(a[1].ptr, signal_timer_get(timer)) : -EINVAL;
}

long sys_timer_getoverrun(struct task *t, const union arg *a)
{
    const struct signal_timer *timer = posix_timer_find(t->process, a[0].i);
    return timer ? signal_timer_overruns(timer) : -EINVAL;
}

long sys_timer_delete(struct task *t, const union arg *a)
{
    struct signal_timer *timer = posix_timer_find(t->process, a[0].i);
    if (!timer)
        return -EINVAL;
    posix_timer_free(timer);
    return 0;
}
