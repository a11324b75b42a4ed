/* Sending signals. */
#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include "sentry/proc/proc.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "sentry/task/pidfd.h"

/* As much of a siginfo as Linux keeps. */
#define KEPT_INFO_BYTES 48

/* To `thread`, or to the process if that is NULL. Signal 0 only asks whether it could be sent. */
static int send(struct task *t, struct process *process, struct task *thread, const siginfo_t *info)
{
    if (!process)
        return -ESRCH;
    if ((unsigned)info->si_signo > SIGNAL_MAX)
        return -EINVAL;
    int error = signal_permitted(t, process, info->si_signo);
    if (error || !info->si_signo)
        return error;
    if (process->ids.pid == INIT_PID && (info->si_signo == SIGKILL || info->si_signo == SIGSTOP))
        return 0;
    return thread ? signal_task(thread, info) : signal_process(process, info);
}

static int send_to_id(struct task *t, pid_t id, const siginfo_t *info)
{
    /* Like any init, it is root's and takes no signal that it has no handler for. */
    if (pid_is_stand_in(id))
        return (unsigned)info->si_signo > SIGNAL_MAX ? -EINVAL : t->caller.cred->euid ? -EPERM : 0;
    return send(t, process_of_id(id), NULL, info);
}

static int send_to_thread(struct task *t, pid_t pid, pid_t tid, const siginfo_t *info)
{
    struct task *thread = task_find(tid);
    struct process *process = process_of_id(tid);
    if (!process || (pid && process->ids.pid != pid))
        return -ESRCH;
    if (thread)
        return send(t, process, thread, info);
    /* A first thread that has exited still has its id, and takes nothing. */
    return (unsigned)info->si_signo > SIGNAL_MAX ? -EINVAL
                                                 : signal_permitted(t, process, info->si_signo);
}

long sys_kill(struct task *t, const union arg *a)
{
    pid_t pid = a[0].i;
    siginfo_t info = signal_info_from(t, a[1].i, SI_USER);
    if (pid > 0)
        return send_to_id(t, pid, &info);
    if (pid == INT_MIN)
        return -ESRCH;

    pid_t pgid = -pid ?: t->process->ids.pgid;
    int result = -ESRCH;
    list_for_each(process, &all_processes, struct process, link) {
        if (pid == -1 ? process == t->process || process->ids.pid == INIT_PID
                      : process->ids.pgid != pgid)
            continue;
        int error = send(t, process, NULL, &info);
        if (result)
            result = pid == -1 && error == -EPERM ? 0 : error;
    }
    return result;
}

long sys_tgkill(struct task *t, const union arg *a)
{
    siginfo_t info = signal_info_from(t, a[2].i, SI_TKILL);
    bool valid = a[1].i > 0 && (a[0].i > 0 || t->nr == SYS_tkill);
    return valid ? send_to_thread(t, a[0].i, a[1].i, &info) : -EINVAL;
}

/* Only to itself may a thread pose as the kernel, or as kill. */
static int read_info(const struct task *t, pid_t target, guest_ptr from, siginfo_t *info)
{
    *info = (siginfo_t){0};
    if (copy_in(info, from, KEPT_INFO_BYTES))
        return -EFAULT;
    return (info->si_code >= 0 || info->si_code == SI_TKILL) && target != t->tid ? -EPERM : 0;
}

long sys_rt_sigqueueinfo(struct task *t, const union arg *a)
{
    siginfo_t info;
    int error = read_info(t, a[0].i, a[2].ptr, &info);
    info.si_signo = a[1].i;
    return error ?: send_to_id(t, a[0].i, &info);
}

long sys_rt_tgsigqueueinfo(struct task *t, const union arg *a)
{
    siginfo_t info;
    int error = read_info(t, a[1].i, a[3].ptr, &info);
    info.si_signo = a[2].i;
    if (error != -EFAULT && (a[0].i <= 0 || a[1].i <= 0))
        return -EINVAL;
    return error ?: send_to_thread(t, a[0].i, a[1].i, &info);
}

long sys_pidfd_send_signal(struct task *t, const union arg *a)
{
    struct process *process;
    const struct file *file = fd_lookup(t->caller.fds, a[0].i);
    int error = a[3].u ? -EINVAL : pidfd_process(file, &process);
    if (error == -EBADF)
        error = proc_directory_process(file, &process);
    if (error)
        return error;
    siginfo_t info = signal_info_from(t, a[1].i, SI_USER);
    if (a[2].ptr.raw)
        error = read_info(t, process->ids.pid, a[2].ptr, &info);
    if (error != -EFAULT && info.si_signo != a[1].i)
        return -EINVAL;
    return error ?: send(t, process, NULL, &info);
}

long sys_pidfd_open(struct task *t, const union arg *a)
{
    if ((a[1].u & ~O_NONBLOCK) || a[0].i <= 0)
        return -EINVAL;
    struct process *process = process_find(a[0].i);
    if (!process)
        return task_find(a[0].i) ? -EINVAL : -ESRCH;
    return pidfd_create(process, a[1].i);
}

long sys_pidfd_getfd(struct task *t, const union arg *a)
{
    struct process *process;
    int error = a[2].u ? -EINVAL : pidfd_process(fd_lookup(t->caller.fds, a[0].i), &process);
    if (error)
        return error;
    const struct task *owner = process_any_task(process);
    if (!owner)
        return -ESRCH;
    if (!process_inspectable(process))
        return -EPERM;
    struct file *file = fd_lookup_any(owner->caller.fds, a[1].i);
    return file ? fd_install(t->caller.fds, file, true) : -EBADF;
}
