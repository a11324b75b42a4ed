/* Process ids, groups and sessions, and what a thread asks to have done when it exits. */
#include <sys/syscall.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "sentry/task/jobs.h"

long sys_getpid(struct task *t, const union arg *a)
{
    return t->process->ids.pid;
}

long sys_gettid(struct task *t, const union arg *a)
{
    return t->tid;
}

long sys_getppid(struct task *t, const union arg *a)
{
    return process_parent_pid(t->process);
}

long sys_getpgid(struct task *t, const union arg *a)
{
    const struct process *process = a[0].i ? process_of_id(a[0].i) : t->process;
    if (!process)
        return a[0].i == INIT_PID ? INIT_PID : -ESRCH;
    return t->nr == SYS_getsid ? process->ids.sid : process->ids.pgid;
}

long sys_setpgid(struct task *t, const union arg *a)
{
    const struct job_ids *own = &t->process->ids;
    pid_t pid = a[0].i ?: own->pid;
    pid_t pgid = a[1].i ?: pid;
    if (pgid < 0)
        return -EINVAL;
    struct process *process = process_find(pid);
    if (!process)
        return task_find(pid) ? -EINVAL : -ESRCH;
    if (process != t->process) {
        if (process->parent != t->process)
            return -ESRCH;
        if (process->ids.sid != own->sid)
            return -EPERM;
        if (process->has_execed)
            return -EACCES;
    }
    if (process->ids.sid == pid)
        return -EPERM;
    if (pgid != pid) {
        const struct process *member = jobs_find_group(pgid);
        if (!member || member->ids.sid != own->sid)
            return -EPERM;
    }
    process->ids.pgid = pgid;
    return 0;
}

long sys_setsid(struct task *t, const union arg *a)
{
    struct job_ids *ids = &t->process->ids;
    if (jobs_find_group(ids->pid))
        return -EPERM;
    ids->pgid = ids->sid = ids->pid;
    ids->has_terminal = false;
    return ids->sid;
}

long sys_set_tid_address(struct task *t, const union arg *a)
{
    t->host->mailbox->clear_tid = a[0].ul;
    return t->tid;
}

long sys_set_robust_list(struct task *t, const union arg *a)
{
    if (a[1].ul != ROBUST_HEAD_BYTES)
        return -EINVAL;
    t->host->mailbox->robust_list = a[0].ul;
    return 0;
}

long sys_get_robust_list(struct task *t, const union arg *a)
{
    const struct task *target = a[0].i ? task_find(a[0].i) : t;
    if (!target)
        return a[0].i == INIT_PID ? -EPERM : -ESRCH;
    if (!process_inspectable(target->process))
        return -EPERM;
    uint64_t head = LOAD_SHARED(target->host->mailbox->robust_list);
    uint64_t len = ROBUST_HEAD_BYTES;
    return copy_out(a[2].ptr, &len, sizeof len) ?: copy_out(a[1].ptr, &head, sizeof head);
}
