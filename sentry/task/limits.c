#include "sentry/task/limits.h"

#include <sched.h>
#include <sys/prctl.h>

#include "sentry/mm/status.h"
#include "sentry/task/machine.h"

void limits_set_defaults(struct process *process)
{
    struct rlimit *limits = process->limits;
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        limits[resource] = (struct rlimit){RLIM_INFINITY, RLIM_INFINITY};

    limits[RLIMIT_STACK].rlim_cur = 8 * MIB;
    limits[RLIMIT_CORE].rlim_cur = 0;
    limits[RLIMIT_NOFILE] = (struct rlimit){65536, DESCRIPTORS_MAX};
    limits[RLIMIT_NPROC] = (struct rlimit){machine_threads_max(), machine_threads_max()};
    limits[RLIMIT_MEMLOCK] =
        settings.host_swaps ? (struct rlimit){0} : (struct rlimit){8 * MIB, 8 * MIB};
    limits[RLIMIT_SIGPENDING] = (struct rlimit){32768, 32768};
    limits[RLIMIT_MSGQUEUE] = (struct rlimit){819200, 819200};
    limits[RLIMIT_NICE] = limits[RLIMIT_RTPRIO] = (struct rlimit){0, 0};
    process->coredump_filter = 0x33;
}

static uint64_t plus_overhead(rlim_t limit, uint64_t overhead)
{
    return limit > RLIM_INFINITY - overhead ? RLIM_INFINITY : limit + overhead;
}

/* The host also counts cordon's own mappings, and all of a main stack that is mostly untouched. */
int limits_apply_to_mm(const struct process *process)
{
    if (!process->mm || process->mm->owner != process->ids.pid || !process->mm->host.pid)
        return 0; /* a vfork child's limits begin at its exec */
    uint64_t stack = process->mm->layout.stack.top - process->mm->layout.stack_bottom;
    struct memory_limits_request request = {
        .address_space =
            plus_overhead(process->limits[RLIMIT_AS].rlim_cur, OWN_ADDRESS_BYTES + stack),
        .data = plus_overhead(process->limits[RLIMIT_DATA].rlim_cur, OWN_DATA_BYTES + stack),
        .pid = process->mm->host.pid,
    };
    struct warden_exchange exchange = {.request = &request, .request_len = sizeof request};
    return (int)warden_await(REQUEST_MEMORY_LIMITS, &exchange);
}

uint64_t online_cpus(unsigned word)
{
    unsigned count = machine_cpus() - MIN(machine_cpus(), word * 64);
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

void schedule_set_defaults(struct schedule *schedule)
{
    *schedule = (struct schedule){
        .timer_slack = DEFAULT_TIMER_SLACK,
        .machine_check_policy = PR_MCE_KILL_DEFAULT,
    };
    for (unsigned word = 0; word < ARRAY_SIZE(schedule->affinity); word++)
        schedule->affinity[word] = online_cpus(word);
}

void schedule_set_timer_slack(struct schedule *schedule, uint64_t slack)
{
    schedule->timer_slack = slack ?: schedule->inherited_timer_slack ?: DEFAULT_TIMER_SLACK;
}
