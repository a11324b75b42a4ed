#include "sentry/time/clock.h"

#include <errno.h>

/* A negative id packs the complement of a pid above these bits. */
enum {
    ID_MEASURE_MASK = 3,
    ID_MEASURE_USER = 1,
    ID_MEASURE_DEVICE = 3,
    ID_PER_THREAD = 4,
    ID_PID_SHIFT = 3,
};

/* Alarms that poll take turns: each waits this long for every one of them that is armed. */
#define POLL_TURN (500 * MICROSECOND)

static unsigned polling_alarms;

static int resolve_cpu_clock(const struct task *t, clockid_t id, struct clock *out)
{
    pid_t pid = ~(id >> ID_PID_SHIFT);
    int measure = id & ID_MEASURE_MASK;
    if (measure == ID_MEASURE_DEVICE)
        return -EINVAL;

    if (id & ID_PER_THREAD) {
        const struct task *thread = pid ? task_find(pid) : t;
        if (!thread || thread->process != t->process)
            return -EINVAL;
        *out = (struct clock){.source = CLOCK_OF_THREAD, .id = thread->tid};
        return 0;
    }
    const struct process *process = !pid || pid == t->tid ? t->process : process_find(pid);
    if (!process)
        return -EINVAL;
    *out = (struct clock){CLOCK_OF_PROCESS, process->ids.pid, measure == ID_MEASURE_USER};
    return 0;
}

int clock_resolve(const struct task *t, clockid_t id, struct clock *out)
{
    switch (id) {
    case CLOCK_PROCESS_CPUTIME_ID:
        *out = (struct clock){.source = CLOCK_OF_PROCESS, .id = t->process->ids.pid};
        return 0;
    case CLOCK_THREAD_CPUTIME_ID:
        *out = (struct clock){.source = CLOCK_OF_THREAD, .id = t->tid};
        return 0;
    case CLOCK_REALTIME:
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
    case CLOCK_TAI:
        *out = (struct clock){.source = CLOCK_OF_HOST, .id = id};
        return 0;
    default: /* The alarm clocks too, as on a machine without a real-time clock. */
        return id < 0 ? resolve_cpu_clock(t, id, out) : -EINVAL;
    }
}

int clock_resolve_timed(const struct task *t, clockid_t id, struct clock *out)
{
    if (id == CLOCK_MONOTONIC_RAW || id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE ||
        id == CLOCK_REALTIME_ALARM || id == CLOCK_BOOTTIME_ALARM)
        return -EOPNOTSUPP;
    return clock_resolve(t, id, out);
}

nanos clock_read(struct clock clock)
{
    struct task *t = clock.source == CLOCK_OF_THREAD ? task_find(clock.id) : NULL;
    return t ? task_cpu_time(t) : clock_last_read(clock);
}

nanos clock_last_read(struct clock clock)
{
    if (clock.source == CLOCK_OF_THREAD) {
        const struct task *t = task_find(clock.id);
        return t ? task_last_cpu_time(t) : -1;
    }
    if (clock.source == CLOCK_OF_PROCESS) {
        const struct process *process = process_find(clock.id);
        if (!process)
            return -1;
        return clock.user_only ? process_usage(process).user : process_cpu_time(process);
    }
    return time_on(clock.id);
}

struct clock clock_for_intervals(struct clock clock)
{
    bool settable = clock.id == CLOCK_REALTIME || clock.id == CLOCK_TAI;
    return clock.source == CLOCK_OF_HOST && settable ? MONOTONIC_CLOCK : clock;
}

/* Nothing tells the sentry when a CPU clock reaches a value, so it looks when it first could. */
static void schedule_check(struct alarm *alarm, nanos now)
{
    nanos wait = MAX(alarm->target - now, 0);
    if (alarm->clock.source == CLOCK_OF_PROCESS)
        wait /= MAX(settings.cpus, 1);
    if (alarm->polling)
        wait = MAX(wait, (polling_alarms + 1) * POLL_TURN);
    timer_arm(&alarm->timer, time_add(time_now(), wait));
}

static void stop_polling(struct alarm *alarm)
{
    polling_alarms -= alarm->polling;
    alarm->polling = false;
}

static int check_alarm(struct call *call)
{
    struct alarm *alarm = container_of(call, struct alarm, checking);
    nanos now = clock_read(alarm->clock);

    if (call_check_answers())
        return -EWAIT_UNINTERRUPTIBLE;
    if (now >= 0 && now < alarm->target) {
        schedule_check(alarm, now);
        return 0;
    }
    stop_polling(alarm);
    return now < 0 ? 0 : alarm->ring(alarm);
}

static void check_due(struct timer *timer)
{
    call_run(&container_of(timer, struct alarm, timer)->checking, check_alarm);
}

void alarm_set(struct alarm *alarm, nanos target, bool lazy)
{
    alarm_cancel(alarm);
    alarm->target = target;
    nanos now = clock_last_read(alarm->clock);
    if (target == NEVER || now < 0)
        return;
    alarm->timer.fire = check_due;
    alarm->polling = lazy || alarm->clock.source != CLOCK_OF_HOST;
    polling_alarms += alarm->polling;
    schedule_check(alarm, now);
}

void alarm_cancel(struct alarm *alarm)
{
    timer_cancel(&alarm->timer);
    call_end(&alarm->checking);
    stop_polling(alarm);
}

nanos timeout_copy_in(guest_ptr at)
{
    struct timespec time;
    if (!at.raw)
        return NEVER;
    if (copy_in(&time, at, sizeof time))
        return -EFAULT;
    return timespec_valid(time) ? timespec_to_nanos(time) : -EINVAL;
}

nanos timeval_to_nanos(struct timeval time)
{
    if (time.tv_sec < 0 || time.tv_usec < 0 || time.tv_usec >= SECOND / MICROSECOND)
        return -1;
    return timespec_to_nanos((struct timespec){time.tv_sec, time.tv_usec * MICROSECOND});
}
