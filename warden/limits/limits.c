/*
 * Each limit is checked as seldom as is safe: when the sandbox, flat out, could first have reached
 * it. So a short run under the defaults is never measured at all.
 */
#include "warden/limits/limits.h"

#include "base/host/message.h"
#include "base/host/process.h"
#include "warden/limits/oom.h"
#include "warden/limits/usage.h"
#include "warden/services/plan.h"

#define FILL_RATE       4.0 /* bytes a nanosecond that one processor is taken to fault in */
#define SAMPLE_MIN      MILLISECOND
#define SAMPLE_IDLE_MIN (50 * MILLISECOND)
#define IDLE_AFTER      (200 * MILLISECOND)
#define SAMPLE_FOR_PEAK (5 * MILLISECOND)
#define SLOW_SAMPLE     (10 * MILLISECOND)
#define CPU_CHECK_MIN   (10 * MILLISECOND)
#define THROTTLE_PERIOD (50 * MILLISECOND)

static struct limits *const limits = &plan.limits;
static void (*on_exceeded)(enum outcome outcome);
static struct timer deadline_timer, memory_timer, peak_timer, cpu_timer, throttle_timer;
static nanos started, deadline = NEVER, cpu_used;
static uint64_t peak_memory;

static void stop_watching(void)
{
    timer_cancel(&deadline_timer);
    timer_cancel(&memory_timer);
    timer_cancel(&peak_timer);
    timer_cancel(&cpu_timer);
    timer_cancel(&throttle_timer);
    oom_cancel();
}

static void check_in(struct timer *timer, nanos delay)
{
    timer_arm(timer, time_add(time_now(), delay));
}

static nanos time_to_fill(uint64_t bytes)
{
    return (nanos)((double)bytes / (FILL_RATE * CPU_COUNT(&limits->cpus)));
}

/* While the guests are frozen, a sentry that keeps to its own count cannot gain a whole limit. */
static void check_sentry(struct timer *timer)
{
    static uint64_t most;
    uint64_t used = usage_sentry_memory();

    most = most ?: used + limits->memory;
    if (used > most)
        guests_kill(guests_sentry());
    else
        check_in(timer, MAX(time_to_fill(most - used), SAMPLE_MIN));
}

/* The sentry may yet run for a while, to hand its changes over. */
static void exceed(enum outcome outcome)
{
    stop_watching();
    memory_timer.fire = check_sentry;
    check_in(&memory_timer, 0);
    on_exceeded(outcome);
}

void limits_fail(void)
{
    exceed(OUTCOME_ERROR);
}

/* A sandbox that cannot be measured cannot be limited. */
static bool list_guests(struct pids *guests)
{
    int error = guests_list(guests);

    if (error) {
        complain_errno(error, "cannot enforce the limits without /proc/PID/task/TID/children");
        limits_fail();
    }
    return !error;
}

/* In this order, a guest that is reaped meanwhile is missed for now, and never counted twice. */
static nanos update_cpu_used(void)
{
    struct pids guests;
    nanos total = process_reaped_cpu_time(guests_sentry());

    if (guests_list(&guests) == 0)
        total += usage_live_cpu_time(guests);
    return cpu_used = MAX(cpu_used, total);
}

static void deadline_passed(struct timer *timer)
{
    exceed(OUTCOME_TIMEOUT);
}

nanos limits_deadline(void)
{
    return deadline;
}

void limits_set_timeout(nanos timeout)
{
    limits->timeout = timeout;
    deadline = timeout ? time_add(time_now(), timeout) : NEVER;
    deadline_timer.fire = deadline_passed;
    timer_arm(&deadline_timer, deadline);
}

static void check_cpu_time(struct timer *timer)
{
    struct pids guests;

    if (!list_guests(&guests))
        return;
    nanos left = limits->cpu_time - update_cpu_used();
    if (left <= 0)
        exceed(OUTCOME_CPU_TIME);
    else
        check_in(timer, MAX(left / CPU_COUNT(&limits->cpus), CPU_CHECK_MIN));
}

/* Stops the sandbox until time has paid for what it used. It can save up for one period at most. */
static void throttle(struct timer *timer)
{
    static nanos paid_until, paid_for;
    nanos now = time_now(), used = update_cpu_used();

    paid_until = MAX(paid_until, MAX(started, now - 2 * THROTTLE_PERIOD));
    paid_until += (nanos)((double)(used - paid_for) / limits->cpu_share);
    paid_for = used;
    if (paid_until > now + MILLISECOND) {
        guests_freeze(FREEZE_THROTTLED);
        timer_arm(timer, paid_until);
    } else {
        guests_thaw(FREEZE_THROTTLED);
        check_in(timer, THROTTLE_PERIOD);
    }
}

/* At least the true figure, and exactly that if it is past the limit. */
static uint64_t sample_memory(struct pids guests)
{
    static bool bound_misleads; /* it was past the limit, but only by pages that forks share */
    uint64_t used = usage_memory(guests, BOUND);
    bool measure_running = bound_misleads;

    bound_misleads = used > limits->memory;
    if (bound_misleads && measure_running)
        used = usage_memory(guests, EXACT);

    /* Exits skew a running sandbox's figure, and it would grow while it was being measured. */
    if (used > limits->memory) {
        guests_freeze(FREEZE_MEASURING);
        used = guests_list(&guests) ? used : usage_memory(guests, EXACT);
        peak_memory = MAX(peak_memory, used);
    }
    return used;
}

struct activity {
    nanos cpu_time, seen;
};

/* Memory grows only when something runs, and any new process takes an old one's time to make. */
static bool has_run(struct activity *last, struct pids guests)
{
    nanos cpu_time = usage_live_cpu_time(guests);

    if (cpu_time == last->cpu_time)
        return false;
    *last = (struct activity){cpu_time, time_now()};
    return true;
}

static nanos least_delay(const struct activity *last)
{
    return time_now() - last->seen > IDLE_AFTER ? SAMPLE_IDLE_MIN : SAMPLE_MIN;
}

static void reclaimed(bool within_limit)
{
    if (within_limit)
        check_in(&memory_timer, SAMPLE_MIN);
    else
        exceed(OUTCOME_MEMORY);
}

static void check_memory(struct timer *timer)
{
    static struct activity last;
    static nanos safe_for, cost;
    struct pids guests;

    if (!list_guests(&guests))
        return;
    if (has_run(&last, guests)) {
        /* Thousands of processes take longer to measure than to outgrow the limit. */
        if (cost > MAX(safe_for, SLOW_SAMPLE))
            guests_freeze(FREEZE_MEASURING);
        nanos begun = process_cpu_time(0);
        uint64_t used = sample_memory(guests);
        if (used > limits->memory)
            oom_reclaim(reclaimed);
        guests_thaw(FREEZE_MEASURING);
        if (used > limits->memory)
            return;
        cost = process_cpu_time(0) - begun;
        safe_for = time_to_fill(limits->memory - used);
    }
    check_in(timer, MAX(MAX(safe_for, cost), least_delay(&last)));
}

/* For --report, with a tenth of a processor at most. */
static void check_peak(struct timer *timer)
{
    static struct activity last;
    struct pids guests;
    nanos begun = process_cpu_time(0);

    if (!list_guests(&guests))
        return;
    uint64_t bound = has_run(&last, guests) ? usage_memory(guests, BOUND) : 0;
    if (bound > peak_memory) {
        /* Memory can double in the time that measuring it takes. */
        if (bound > limits->memory / 2)
            guests_freeze(FREEZE_MEASURING);
        uint64_t used = usage_memory(guests, EXACT);
        guests_thaw(FREEZE_MEASURING);
        peak_memory = MAX(peak_memory, used);
    }
    nanos rest = 10 * (process_cpu_time(0) - begun);
    check_in(timer, MAX(MAX(SAMPLE_FOR_PEAK, rest), least_delay(&last)));
}

static void start_timer(struct timer *timer, void (*fire)(struct timer *timer), nanos delay)
{
    timer->fire = fire;
    check_in(timer, delay);
}

void limits_start(void (*exceeded)(enum outcome outcome))
{
    on_exceeded = exceeded;
    started = time_now();
    ask_for_prompt_wake_ups();

    if (!limits->host_keeps_memory)
        start_timer(&memory_timer, check_memory, time_to_fill(limits->memory));
    if (limits->track_peak)
        start_timer(&peak_timer, check_peak, SAMPLE_FOR_PEAK);
    limits_set_timeout(limits->timeout);
    if (limits->cpu_time)
        start_timer(&cpu_timer, check_cpu_time, limits->cpu_time / CPU_COUNT(&limits->cpus));
    if (limits->cpu_share)
        start_timer(&throttle_timer, throttle, THROTTLE_PERIOD);
}

void limits_finish(struct ending *ending)
{
    struct pids guests;

    if (!started)
        return;
    stop_watching();
    ending->wall_time = time_now() - started;
    if (limits->track_peak && guests_list(&guests) == 0) {
        uint64_t used = usage_memory(guests, EXACT), counted = oom_toll.kills ? limits->memory : 0;
        ending->peak_memory = MAX(MAX(peak_memory, used), counted);
        ending->cpu_time = update_cpu_used();
    }
}
