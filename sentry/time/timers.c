#include "sentry/time/timers.h"

#include <errno.h>
#include <limits.h>
#include <sys/time.h>

#include "base/heap.h"
#include "sentry/task/lifecycle.h"
#include "sentry/time/busy_thread.h"

#define ITIMER_COUNT 3

struct signal_timer {
    struct process *process;
    struct clock clock; /* as created; the alarm's may be one that nobody can set */
    struct alarm alarm;
    nanos expiry, interval; /* `expiry` is on the alarm's clock; 0 if disarmed */
    struct timer_notice notice;
    struct queued_signal signal;
    int overruns;

    int id; /* -1 for an interval timer, which is in neither container */
    struct list link;
    struct hash_node by_id;
};

struct process_timers {
    struct process *process;
    struct signal_timer itimers[ITIMER_COUNT];
    struct list posix;
    int next_id;
    struct alarm cpu_limit;
    struct busy_thread busy;
};

/* The POSIX timers of every process. */
static struct hash_table posix_timers;

/* True while a timer sends its signal. One that leaves a queue meanwhile was thrown away. */
static bool sending;

/* How many periods have ended by `now`, since the expiry. */
static nanos periods_missed(const struct signal_timer *timer, nanos now)
{
    return now > timer->expiry ? (now - timer->expiry) / timer->interval : 0;
}

static nanos next_expiry(const struct signal_timer *timer, nanos now)
{
    return time_add(timer->expiry + periods_missed(timer, now) * timer->interval, timer->interval);
}

static void signal_left_queue(struct queued_signal *signal)
{
    struct signal_timer *timer = container_of(signal, struct signal_timer, signal);
    nanos now = timer->interval ? clock_last_read(timer->alarm.clock) : -1;
    timer->overruns = 0;
    if (now < 0 || !timer->expiry)
        return;

    timer->overruns = (int)MIN(periods_missed(timer, now), INT_MAX);
    if (timer->id >= 0)
        signal->info.si_overrun = timer->overruns;
    timer->expiry = next_expiry(timer, now);
    alarm_set(&timer->alarm, timer->expiry, sending);
}

static int timer_expired(struct alarm *alarm)
{
    struct signal_timer *timer = container_of(alarm, struct signal_timer, alarm);
    struct queued_signal *signal = &timer->signal;
    struct task *target = timer->notice.tid ? task_find(timer->notice.tid) : NULL;
    bool target_gone = timer->notice.tid && (!target || target->process != timer->process);
    bool pending = list_linked(&signal->link);

    if (!target && !pending && timer->clock.source == CLOCK_OF_PROCESS)
        signal->preferred = busy_thread_choose(&timer->process->timers->busy, timer->process);
    if (call_check_answers())
        return -EWAIT_UNINTERRUPTIBLE;
    if (!timer->interval)
        timer->expiry = 0;
    /* Taking a signal cannot wait for a thread's clock, so that is watched until then. */
    if (timer->interval && alarm->clock.source == CLOCK_OF_THREAD && !target_gone)
        alarm_set(alarm, next_expiry(timer, clock_last_read(alarm->clock)), true);
    if (target_gone || pending)
        return 0;

    signal->info = (siginfo_t){.si_signo = timer->notice.signal, .si_code = SI_KERNEL};
    if (timer->id >= 0) {
        signal->info.si_code = SI_TIMER;
        signal->info.si_timerid = timer->id;
        signal->info.si_value = timer->notice.value;
    }
    sending = true;
    signal_queue_embedded(timer->process, target, signal);
    if (!list_linked(&signal->link))
        signal_left_queue(signal);
    sending = false;
    return 0;
}

static void timer_init(struct signal_timer *timer, struct process *process, struct clock clock,
                       int signal)
{
    timer->process = process;
    timer->clock = timer->alarm.clock = clock;
    timer->alarm.ring = timer_expired;
    timer->signal.dequeued = signal_left_queue;
    timer->notice.signal = signal;
    timer->id = -1;
}

static void timer_stop(struct signal_timer *timer)
{
    alarm_cancel(&timer->alarm);
    signal_unqueue_embedded(timer->process, &timer->signal);
}

struct timer_setting signal_timer_get(const struct signal_timer *timer)
{
    struct timer_setting setting = {.interval = timer->interval};
    nanos now = timer->expiry ? clock_read(timer->alarm.clock) : -1;
    if (now < 0)
        return setting;

    if (now < timer->expiry)
        setting.value = timer->expiry - now;
    else if (timer->interval)
        setting.value = next_expiry(timer, now) - now;
    else if (timer->notice.signal)
        setting.value = 1; /* due, but zero would say that it has fired */
    return setting;
}

int signal_timer_set(struct signal_timer *timer, struct timer_setting setting, bool absolute)
{
    struct clock clock = absolute ? timer->clock : clock_for_intervals(timer->clock);
    nanos now = clock_read(clock);
    if (now < 0 || call_check_answers())
        return call_check_answers() ?: -ESRCH;

    /* A POSIX timer's pending signal dies with the setting that raised it; SIGALRM does not. */
    if (timer->id >= 0)
        timer_stop(timer);
    else
        alarm_cancel(&timer->alarm);
    timer->alarm.clock = clock;
    timer->overruns = 0;
    timer->interval = setting.value ? setting.interval : 0;
    timer->expiry = absolute || !setting.value ? setting.value : time_add(now, setting.value);
    if (timer->expiry && timer->notice.signal)
        alarm_set(&timer->alarm, timer->expiry, false);
    return 0;
}

int signal_timer_overruns(const struct signal_timer *timer)
{
    return timer->overruns;
}

static void watch_cpu_limit(struct process *process)
{
    rlim_t seconds = process->limits[RLIMIT_CPU].rlim_cur;
    nanos target = seconds >= (rlim_t)(NEVER / SECOND) ? NEVER : (nanos)seconds * SECOND;
    alarm_set(&process->timers->cpu_limit, target, false);
}

/* As on Linux, SIGXCPU comes once a second because the soft limit itself moves on. */
static int cpu_limit_reached(struct alarm *alarm)
{
    struct process *process = container_of(alarm, struct process_timers, cpu_limit)->process;
    struct rlimit *limit = &process->limits[RLIMIT_CPU];
    siginfo_t info = {.si_signo = SIGKILL, .si_code = SI_KERNEL};
    if (limit->rlim_cur < limit->rlim_max) {
        info.si_signo = SIGXCPU;
        limit->rlim_cur++;
        watch_cpu_limit(process);
    }
    signal_process(process, &info);
    return 0;
}

static struct process_timers *timers_of(struct process *process)
{
    if (process->timers)
        return process->timers;
    struct process_timers *timers = heap_new(struct process_timers);
    if (!timers)
        return NULL;

    struct clock cpu = {.source = CLOCK_OF_PROCESS, .id = process->ids.pid};
    struct clock user = {CLOCK_OF_PROCESS, process->ids.pid, true};
    timer_init(&timers->itimers[ITIMER_REAL], process, MONOTONIC_CLOCK, SIGALRM);
    timer_init(&timers->itimers[ITIMER_VIRTUAL], process, user, SIGVTALRM);
    timer_init(&timers->itimers[ITIMER_PROF], process, cpu, SIGPROF);
    timers->cpu_limit = (struct alarm){.clock = cpu, .ring = cpu_limit_reached};
    timers->process = process;
    process->timers = timers;
    return timers;
}

struct signal_timer *itimer_of(struct process *process, int which)
{
    struct process_timers *timers = timers_of(process);
    return timers ? &timers->itimers[which] : NULL;
}

int timers_apply_cpu_limit(struct process *process)
{
    bool unlimited = process->limits[RLIMIT_CPU].rlim_cur == RLIM_INFINITY;
    if (process->state >= PROCESS_DYING || (unlimited && !process->timers))
        return 0;
    if (!timers_of(process))
        return -ENOMEM;
    watch_cpu_limit(process);
    return 0;
}

static uint64_t timer_key(const struct process *process, int id)
{
    return (uint64_t)process->ids.pid << 32 | (uint32_t)id;
}

struct signal_timer *posix_timer_find(const struct process *process, int id)
{
    return hash_find_number(&posix_timers, timer_key(process, id), struct signal_timer, by_id);
}

int posix_timer_new(struct process *process, struct clock clock, const struct timer_notice *notice)
{
    if (posix_timers.count >= process->limits[RLIMIT_SIGPENDING].rlim_cur)
        return -EAGAIN;
    struct process_timers *timers = timers_of(process);
    struct signal_timer *timer = timers ? heap_new(struct signal_timer) : NULL;
    if (!timer)
        return -EAGAIN;

    timer_init(timer, process, clock, SIGALRM);
    do {
        timer->id = timers->next_id;
        timers->next_id = timer->id == INT_MAX ? 0 : timer->id + 1;
    } while (posix_timer_find(process, timer->id));
    timer->notice.value.sival_int = timer->id;
    timer->notice = notice ? *notice : timer->notice;
    list_append(&timers->posix, &timer->link);
    hash_insert(&posix_timers, &timer->by_id, hash_number(timer_key(process, timer->id)));
    return timer->id;
}

void posix_timer_free(struct signal_timer *timer)
{
    timer_stop(timer);
    list_remove(&timer->link);
    hash_remove(&posix_timers, &timer->by_id);
    heap_free(timer);
}

static void timers_on_exec(struct process *process)
{
    if (!process->timers)
        return;
    list_for_each(timer, &process->timers->posix, struct signal_timer, link)
        posix_timer_free(timer);
}

static void timers_on_exit(struct process *process)
{
    if (!process->timers)
        return;
    timers_on_exec(process);
    for (int which = 0; which < ITIMER_COUNT; which++)
        timer_stop(&process->timers->itimers[which]);
    alarm_cancel(&process->timers->cpu_limit);
    heap_free(TAKE(process->timers));
}

const struct lifecycle_ops timers_lifecycle = {.exec = timers_on_exec, .exit = timers_on_exit};
