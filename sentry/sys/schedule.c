/* Priorities, policies and affinity: checked and recorded as on Linux, while the host schedules. */
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/limits.h"
#include "sentry/task/machine.h"

enum {
    NICE_MIN = -20,
    NICE_MAX = 19,
    REAL_TIME_PRIORITY_MAX = 99,
    ATTR_RESET_ON_FORK = 0x01,
    ATTR_KEEP_POLICY = 0x08,
    ATTR_KEEP_PARAMS = 0x10,
    ATTR_UTILIZATION_CLAMPS = 0x60,
    ATTR_ALL_FLAGS = 0x7f,
    ATTR_FIRST_SIZE = 48,
};

/* The kernel's struct sched_attr, whose own header clashes with libc's. */
struct attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
    uint32_t utilization_min, utilization_max;
};

static bool real_time(int policy)
{
    return policy == SCHED_FIFO || policy == SCHED_RR;
}

void schedule_on_fork(struct schedule *schedule)
{
    schedule->inherited_timer_slack = schedule->timer_slack;
    if (!schedule->reset_on_fork)
        return;
    if (real_time(schedule->policy))
        schedule->policy = schedule->priority = schedule->nice = 0;
    schedule->nice = MAX(schedule->nice, 0);
    schedule->reset_on_fork = false;
}

/* A zombie and process 1 have no thread, yet can be asked about. They get a fresh stand-in. */
static struct task *task_or_stand_in(struct task *t, pid_t tid)
{
    static struct task stand_in;
    struct task *target = tid ? task_find(tid) : t;
    if (target)
        return target;
    stand_in.process = process_find_or_init(tid);
    if (!stand_in.process)
        return NULL;
    stand_in.caller.cred = stand_in.process->cred;
    schedule_set_defaults(&stand_in.schedule);
    return &stand_in;
}

static bool may_schedule(const struct task *target)
{
    const struct cred *mine = caller->cred, *its = target->caller.cred;
    bool same_owner = mine->euid == its->euid || mine->euid == its->uid;
    if (pid_is_stand_in(target->process->ids.pid))
        return false;
    return caller_capable(CAP_SYS_NICE) ||
           (same_owner && !(its->cap_permitted & ~mine->cap_permitted));
}

static bool may_be_nice(const struct task *target, int nice)
{
    return caller_capable(CAP_SYS_NICE) ||
           (rlim_t)(20 - nice) <= target->process->limits[RLIMIT_NICE].rlim_cur;
}

static int clamp_nice(int nice)
{
    return MIN(MAX(nice, NICE_MIN), NICE_MAX);
}

/* Folds one thread into the result of getpriority or one of its kin, which starts as -ESRCH. */
static long visit(const struct task *t, struct task *target, long result)
{
    struct schedule *schedule = &target->schedule;
    int nice = clamp_nice(t->args[2].i);

    if (t->nr == SYS_getpriority)
        return MAX(result, 20 - schedule->nice);
    if (t->nr == SYS_ioprio_get)
        return result < 0 ? schedule->io_priority : MIN(result, schedule->io_priority);
    if (!may_schedule(target))
        return -EPERM;
    if (t->nr == SYS_ioprio_set)
        schedule->io_priority = (uint16_t)t->args[2].i;
    else if (nice >= schedule->nice || may_be_nice(target, nice))
        schedule->nice = nice;
    else
        return -EACCES;
    return result == -ESRCH ? 0 : result;
}

/* Visits the threads that PRIO_PROCESS, PRIO_PGRP or PRIO_USER selects. */
static long visit_tasks(struct task *t, unsigned which, int who)
{
    long result = -ESRCH;
    if (which > PRIO_USER)
        return -EINVAL;
    if (which == PRIO_PROCESS) {
        struct task *target = task_or_stand_in(t, who);
        return target ? visit(t, target, result) : result;
    }
    if (!who)
        who = which == PRIO_PGRP ? t->process->ids.pgid : (int)t->caller.cred->uid;
    list_for_each(process, &all_processes, struct process, link) {
        list_for_each(target, &process->tasks, struct task, link) {
            if (who == (which == PRIO_PGRP ? process->ids.pgid : (int)target->caller.cred->uid))
                result = visit(t, target, result);
        }
    }
    return result;
}

long sys_getpriority(struct task *t, const union arg *a)
{
    return visit_tasks(t, a[0].u, a[1].i);
}

long sys_ioprio_get(struct task *t, const union arg *a)
{
    return visit_tasks(t, a[0].u - IOPRIO_WHO_PROCESS, a[1].i);
}

long sys_ioprio_set(struct task *t, const union arg *a)
{
    int class = IOPRIO_PRIO_CLASS(a[2].i), level = IOPRIO_PRIO_DATA(a[2].i);
    if (class == IOPRIO_CLASS_RT && !caller_capable(CAP_SYS_NICE))
        return -EPERM;
    if (class > IOPRIO_CLASS_IDLE || (class == IOPRIO_CLASS_NONE && level) ||
        (class != IOPRIO_CLASS_IDLE && level >= IOPRIO_NR_LEVELS))
        return -EINVAL;
    return visit_tasks(t, a[0].u - IOPRIO_WHO_PROCESS, a[1].i);
}

static int find_target(struct task *t, pid_t tid, struct task **target)
{
    if (tid < 0)
        return -EINVAL;
    *target = task_or_stand_in(t, tid);
    return *target ? 0 : -ESRCH;
}

static bool policy_exists(int policy)
{
    return real_time(policy) || policy == SCHED_OTHER || policy == SCHED_BATCH ||
           policy == SCHED_IDLE || policy == SCHED_DEADLINE;
}

static bool needs_privilege(const struct task *target, const struct schedule *wanted)
{
    const struct schedule *now = &target->schedule;
    rlim_t ceiling = target->process->limits[RLIMIT_RTPRIO].rlim_cur;
    if (real_time(wanted->policy) && wanted->policy != now->policy && !ceiling)
        return true;
    if (wanted->priority > now->priority && (rlim_t)wanted->priority > ceiling)
        return true;
    bool leaves_idle = now->policy == SCHED_IDLE && wanted->policy != SCHED_IDLE;
    if ((wanted->nice < now->nice || leaves_idle) && !may_be_nice(target, wanted->nice))
        return true;
    return !may_schedule(target) || (now->reset_on_fork && !wanted->reset_on_fork);
}

static int change_schedule(struct task *target, const struct schedule *wanted)
{
    if (!policy_exists(wanted->policy) || (unsigned)wanted->priority > REAL_TIME_PRIORITY_MAX ||
        real_time(wanted->policy) != (wanted->priority != 0))
        return -EINVAL;
    if (wanted->policy == SCHED_DEADLINE ||
        (needs_privilege(target, wanted) && !caller_capable(CAP_SYS_NICE)))
        return -EPERM;
    target->schedule = *wanted;
    return 0;
}

/* It serves sched_setparam too, which keeps the present policy. */
long sys_sched_setscheduler(struct task *t, const union arg *a)
{
    int policy = a[1].i, priority;
    struct task *target;
    if (a[0].i < 0 || policy < 0 || !a[2].ptr.raw)
        return -EINVAL;
    int error = copy_in(&priority, a[2].ptr, sizeof priority) ?: find_target(t, a[0].i, &target);
    if (error)
        return error;

    struct schedule wanted = target->schedule;
    wanted.priority = priority;
    if (t->nr == SYS_sched_setscheduler) {
        wanted.policy = policy & ~SCHED_RESET_ON_FORK;
        wanted.reset_on_fork = policy & SCHED_RESET_ON_FORK;
    }
    return wanted.policy == SCHED_DEADLINE ? -EINVAL : change_schedule(target, &wanted);
}

long sys_sched_getscheduler(struct task *t, const union arg *a)
{
    struct task *target;
    return find_target(t, a[0].i, &target)
               ?: target->schedule.policy |
                      (target->schedule.reset_on_fork ? SCHED_RESET_ON_FORK : 0);
}

long sys_sched_getparam(struct task *t, const union arg *a)
{
    struct task *target;
    int error = a[1].ptr.raw ? find_target(t, a[0].i, &target) : -EINVAL;
    return error ? error : copy_out(a[1].ptr, &target->schedule.priority, sizeof(int));
}

/* A larger structure than ours is welcome if all that we do not know is zero. */
static int read_attributes(guest_ptr from, struct attributes *attributes)
{
    uint32_t size, known = sizeof *attributes;
    if (copy_in(&size, from, sizeof size))
        return -EFAULT;
    int error =
        copy_extensible_in(attributes, known, ATTR_FIRST_SIZE, from, size ?: ATTR_FIRST_SIZE);
    if (error == -EINVAL || error == -E2BIG)
        return copy_out(from, &known, sizeof known) ?: -E2BIG;
    return error;
}

long sys_sched_setattr(struct task *t, const union arg *a)
{
    struct attributes in;
    struct task *target;
    int error = !a[1].ptr.raw || a[0].i < 0 || a[2].u ? -EINVAL : read_attributes(a[1].ptr, &in);
    error = error ?: find_target(t, a[0].i, &target);
    if (error)
        return error;
    if (in.flags & ~(uint64_t)ATTR_ALL_FLAGS)
        return -EINVAL;
    if (in.flags & ATTR_UTILIZATION_CLAMPS)
        return -EOPNOTSUPP;

    struct schedule wanted = target->schedule;
    if (!(in.flags & ATTR_KEEP_POLICY)) {
        wanted.policy = (int)in.policy;
        wanted.reset_on_fork = in.flags & ATTR_RESET_ON_FORK;
    }
    if (!(in.flags & ATTR_KEEP_PARAMS)) {
        wanted.priority = (int)in.priority;
        if (wanted.policy == SCHED_OTHER || wanted.policy == SCHED_BATCH)
            wanted.nice = clamp_nice(in.nice);
    }
    return change_schedule(target, &wanted);
}

long sys_sched_getattr(struct task *t, const union arg *a)
{
    struct task *target;
    if (!a[1].ptr.raw || a[2].u < ATTR_FIRST_SIZE || a[2].u > PAGE_BYTES || a[3].u)
        return -EINVAL;
    int error = find_target(t, a[0].i, &target);
    if (error)
        return error;
    const struct schedule *schedule = &target->schedule;
    struct attributes out = {
        .size = MIN(a[2].u, sizeof out),
        .policy = schedule->policy,
        .flags = schedule->reset_on_fork ? ATTR_RESET_ON_FORK : 0,
        .nice = real_time(schedule->policy) ? 0 : schedule->nice,
        .priority = schedule->priority,
    };
    return copy_out(a[1].ptr, &out, out.size);
}

long sys_sched_get_priority_max(struct task *t, const union arg *a)
{
    if (!policy_exists(a[0].i))
        return -EINVAL;
    return !real_time(a[0].i)                    ? 0
           : t->nr == SYS_sched_get_priority_min ? 1
                                                 : REAL_TIME_PRIORITY_MAX;
}

long sys_sched_rr_get_interval(struct task *t, const union arg *a)
{
    struct task *target;
    int error = find_target(t, a[0].i, &target);
    if (error)
        return error;
    struct timespec slice = {0, target->schedule.policy == SCHED_RR ? 100 * MILLISECOND : 0};
    return copy_out(a[1].ptr, &slice, sizeof slice);
}

long sys_sched_getaffinity(struct task *t, const union arg *a)
{
    size_t size = align_up(machine_cpus(), 64) / 8;
    if (a[1].u < size || a[1].u % sizeof(uint64_t))
        return -EINVAL;
    struct task *target;
    if (find_target(t, a[0].i, &target))
        return -ESRCH;
    return copy_out(a[2].ptr, target->schedule.affinity, size) ? -EFAULT : (long)size;
}

long sys_sched_setaffinity(struct task *t, const union arg *a)
{
    uint64_t mask[ARRAY_SIZE(t->schedule.affinity)] = {0}, any = 0;
    if (copy_in(mask, a[2].ptr, MIN(a[1].u, align_up(machine_cpus(), 64) / 8)))
        return -EFAULT;
    struct task *target;
    if (find_target(t, a[0].i, &target))
        return -ESRCH;
    if (!may_schedule(target))
        return -EPERM;
    for (unsigned word = 0; word < ARRAY_SIZE(mask); word++) {
        mask[word] &= online_cpus(word);
        any |= mask[word];
    }
    if (!any)
        return -EINVAL;
    memcpy(target->schedule.affinity, mask, sizeof mask);
    if (target->host)
        STORE_SHARED(target->host->mailbox->cpu, -1);
    return 0;
}

/* Threads are dealt over the CPUs of their masks, so that per-CPU data is not all in one place. */
static int nominal_cpu(const struct task *t)
{
    const cpu_set_t *set = (const cpu_set_t *)t->schedule.affinity;
    int skipped = t->tid % MAX(CPU_COUNT(set), 1);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, set) && skipped-- == 0)
            return cpu;
    }
    return 0;
}

long sys_getcpu(struct task *t, const union arg *a)
{
    int cpu = nominal_cpu(t), node = 0;
    STORE_SHARED(t->host->mailbox->cpu, cpu);
    return copy_optional_out(a[0].ptr, &cpu, sizeof cpu)
               ?: copy_optional_out(a[1].ptr, &node, sizeof node);
}
