/* Resource limits and usage. Each limit is enforced by the module that owns the resource. */
#include <sys/syscall.h>
#include <sys/times.h>

#include "sentry/exec/exec.h"
#include "sentry/fast/fast_paths.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "sentry/task/limits.h"
#include "sentry/task/machine.h"
#include "sentry/time/timers.h"
#include "vfs/core/version.h"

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
    if (limit.rlim_cur == old.rlim_cur)
        return 0;
    int error = resource == RLIMIT_CPU ? timers_apply_cpu_limit(process) : 0;
    if (resource == RLIMIT_AS || resource == RLIMIT_DATA)
        error = limits_apply_to_mm(process);
    if (error) {
        process->limits[resource] = old;
        return error;
    }
    if (resource == RLIMIT_STACK && limit.rlim_cur > old.rlim_cur && process == t->process)
        mm_grow_stack(t->host, exec_stack_size(process));
    return 0;
}

/* It serves getrlimit and setrlimit too, whose pointers may not be null. */
long sys_prlimit64(struct task *t, const union arg *a)
{
    pid_t pid = a[0].i;
    unsigned resource = a[1].u;
    bool wanted = a[2].ptr.raw || t->nr == SYS_setrlimit;
    struct rlimit limit;

    if (wanted && copy_in(&limit, a[2].ptr, sizeof limit))
        return -EFAULT;
    struct process *process = pid ? process_of_id(pid) ?: process_find_or_init(pid) : t->process;
    if (!process)
        return -ESRCH;
    const struct cred *mine = t->caller.cred;
    bool permitted = process == t->process || cred_has_only(process->cred, mine->uid, mine->gid) ||
                     cred_capable(mine, CAP_SYS_RESOURCE);
    if (!permitted || (wanted && pid_is_stand_in(pid)))
        return -EPERM;
    if (resource >= RLIM_NLIMITS)
        return -EINVAL;

    struct rlimit old = process->limits[resource];
    int error = wanted ? set_limit(t, process, resource, limit) : 0;
    return error || (!a[3].ptr.raw && t->nr != SYS_getrlimit)
               ? error
               : copy_out(a[3].ptr, &old, sizeof old);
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
    struct rusage out = usage_to_rusage(&usage);
    return copy_out(a[1].ptr, &out, sizeof out);
}

long sys_times(struct task *t, const union arg *a)
{
    struct usage own = process_usage(t->process), children = t->process->children_usage;
    struct tms out = {own.user / CLOCK_TICK, own.system / CLOCK_TICK, children.user / CLOCK_TICK,
                      children.system / CLOCK_TICK};
    return copy_optional_out(a[0].ptr, &out, sizeof out) ?: time_now() / CLOCK_TICK;
}
