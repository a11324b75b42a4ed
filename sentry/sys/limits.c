/* Resource limits and usage. Each limit is enforced by the module that owns the resource. */
#include <sys/times.h>

#include "sentry/control/kernel.h"
#include "sentry/fast/journal.h"
#include "sentry/mm/space.h"
#include "sentry/platform/host.h"
#include "sentry/platform/host_stats.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/machine.h"
#include "sentry/time/timers.h"
#include "vfs/core/version.h"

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
static int apply_memory_limits(const struct process *process)
{
    if (!process->space || process->space->owner != process->ids.pid || !process->space->pid)
        return 0; /* a vfork child's limits begin at its exec */
    uint64_t stack = process->layout.stack_top - process->layout.stack_bottom;
    struct memory_limits_request request = {
        .address_space =
            plus_overhead(process->limits[RLIMIT_AS].rlim_cur, OWN_ADDRESS_BYTES + stack),
        .data = plus_overhead(process->limits[RLIMIT_DATA].rlim_cur, OWN_DATA_BYTES + stack),
        .pid = process->space->pid,
    };
    struct warden_exchange exchange = {.request = &request, .request_len = sizeof request};
    return (int)warden_await(REQUEST_MEMORY_LIMITS, &exchange);
}

int limits_on_exec(const struct process *process)
{
    bool unlimited = process->limits[RLIMIT_AS].rlim_cur == RLIM_INFINITY &&
                     process->limits[RLIMIT_DATA].rlim_cur == RLIM_INFINITY;
    return unlimited ? 0 : apply_memory_limits(process);
}

static int enforce(struct process *process, unsigned resource)
{
    if (resource == RLIMIT_CPU)
        return timers_apply_cpu_limit(process);
    return resource == RLIMIT_AS || resource == RLIMIT_DATA ? apply_memory_limits(process) : 0;
}

static int set_limit(struct task *t, struct process *process, unsigned resource,
                     struct rlimit limit)
{
    struct rlimit old = process->limits[resource];
    if (limit.rlim_cur > limit.rlim_max)
        return -EINVAL;
    if (resource == RLIMIT_NOFILE && limit.rlim_max > DESCRIPTORS_MAX)
        return -EPERM;
    if (limit.rlim_max > old.rlim_max && !cred_capable(t->caller.cred, CAP_SYS_RESOURCE))
        return -EPERM;

    if (resource == RLIMIT_FSIZE) {
        /* What is in a journal was promised under the old limit. */
        versions_outdate_all();
        journals_replay();
    }
    process->limits[resource] = limit;
    int error = limit.rlim_cur == old.rlim_cur ? 0 : enforce(process, resource);
    if (error) {
        process->limits[resource] = old;
        return error;
    }
    if (resource == RLIMIT_STACK && limit.rlim_cur > old.rlim_cur && process == t->process)
        space_grow_stack(t);
    return 0;
}

static bool may_limit(const struct task *t, const struct process *process)
{
    const struct cred *mine = t->caller.cred, *its = process->cred;
    bool same_user = mine->uid == its->uid && its->uid == its->euid && its->uid == its->suid;
    bool same_group = mine->gid == its->gid && its->gid == its->egid && its->gid == its->sgid;
    return process == t->process || (same_user && same_group) ||
           cred_capable(mine, CAP_SYS_RESOURCE);
}

/* `wanted` and `previous` are each optional. */
static int exchange_limit(struct task *t, pid_t pid, unsigned resource, const guest_ptr *wanted,
                          const guest_ptr *previous)
{
    struct rlimit limit;
    if (wanted && copy_in(&limit, *wanted, sizeof limit))
        return -EFAULT;
    const struct task *thread = pid ? task_find(pid) : t;
    struct process *process = thread ? thread->process : process_find_or_init(pid);
    if (!process)
        return -ESRCH;
    if (!may_limit(t, process) || (wanted && pid_is_stand_in(pid)))
        return -EPERM;
    if (resource >= RLIM_NLIMITS)
        return -EINVAL;

    struct rlimit old = process->limits[resource];
    int error = wanted ? set_limit(t, process, resource, limit) : 0;
    return error || !previous ? error : copy_out(*previous, &old, sizeof old);
}

long sys_getrlimit(struct task *t, const union arg *a)
{
    return exchange_limit(t, 0, a[0].u, NULL, &a[1].ptr);
}

long sys_setrlimit(struct task *t, const union arg *a)
{
    return exchange_limit(t, 0, a[0].u, &a[1].ptr, NULL);
}

long sys_prlimit64(struct task *t, const union arg *a)
{
    return exchange_limit(t, a[0].i, a[1].u, a[2].ptr.raw ? &a[2].ptr : NULL,
                          a[3].ptr.raw ? &a[3].ptr : NULL);
}

long sys_getrusage(struct task *t, const union arg *a)
{
    struct usage usage;
    if (a[0].i == RUSAGE_CHILDREN)
        usage = t->process->children_usage;
    else if (a[0].i == RUSAGE_SELF || a[0].i == RUSAGE_THREAD)
        usage = host_usage(t->process, a[0].i == RUSAGE_THREAD ? t : NULL);
    else
        return -EINVAL;
    struct rusage out;
    usage_to_rusage(&usage, &out);
    return copy_out(a[1].ptr, &out, sizeof out);
}

long sys_times(struct task *t, const union arg *a)
{
    struct usage own = process_usage(t->process), children = t->process->children_usage;
    struct tms out = {own.user / CLOCK_TICK, own.system / CLOCK_TICK, children.user / CLOCK_TICK,
                      children.system / CLOCK_TICK};
    if (a[0].ptr.raw && copy_out(a[0].ptr, &out, sizeof out))
        return -EFAULT;
    return time_now() / CLOCK_TICK;
}
