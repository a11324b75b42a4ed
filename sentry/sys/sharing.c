/* Which objects two threads share, and ending that. */
#include <linux/kcmp.h>
#include <sched.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "vfs/events/epoll.h"

/* These can only be "unshared" by a thread that shares them with nobody. */
#define PROCESS_FLAGS (CLONE_THREAD | CLONE_SIGHAND | CLONE_VM)

long sys_unshare(struct task *t, const union arg *a)
{
    uint64_t flags = a[0].ul;
    if ((flags &
         ~(uint64_t)(CLONE_NAMESPACES | PROCESS_FLAGS | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM)) ||
        ((flags & PROCESS_FLAGS) && t->process->task_count > 1))
        return -EINVAL;
    if (flags & CLONE_NAMESPACES)
        return -EPERM;

    if ((flags & CLONE_FS) && t->caller.fs->refs > 1) {
        struct fs_context *fs = fs_context_copy(t->caller.fs);
        if (!fs)
            return -ENOMEM;
        fs_context_put(t->caller.fs);
        t->caller.fs = fs;
    }
    if ((flags & CLONE_FILES) && t->caller.fds->refs > 1) {
        struct fd_table *fds = fd_table_copy(t->caller.fds);
        if (!fds)
            return -ENOMEM;
        task_set_fds(t, fds);
    }
    return 0;
}

/* The same for all processes that share their signal actions. */
static const void *first_sharer(const struct process_signals *signals)
{
    const struct process_signals *first = signals;
    list_for_each(other, &signals->sharers, struct process_signals, sharers)
        first = MIN(first, other);
    return first;
}

static const void *shared_object(const struct task *t, int type, int fd)
{
    switch (type) {
    case KCMP_FILE:
    case KCMP_EPOLL_TFD:
        return fd_lookup_any(t->caller.fds, fd);
    case KCMP_VM:
        return t->process->mm;
    case KCMP_FILES:
        return t->caller.fds;
    case KCMP_FS:
        return t->caller.fs;
    case KCMP_IO: /* no task has an I/O context, which counts as sharing one */
        return &all_processes;
    case KCMP_SIGHAND:
        return first_sharer(&t->process->signals);
    default: /* processes that have no undo list count as sharing one */
        return t->process->sem_undos.next ? &t->process->sem_undos : &all_processes;
    }
}

static int find_watched(const struct task *t, guest_ptr at, const void **target)
{
    struct kcmp_epoll_slot slot;
    if (copy_in(&slot, at, sizeof slot))
        return -EFAULT;
    struct file *epoll = fd_lookup(t->caller.fds, (int)slot.efd);
    if (!epoll || !is_epoll(epoll))
        return epoll ? -EINVAL : -EBADF;
    *target = epoll_target(epoll, (int)slot.tfd, slot.toff);
    return *target ? 0 : -ENOENT;
}

long sys_kcmp(struct task *t, const union arg *a)
{
    const struct task *first = task_find(a[0].i), *second = task_find(a[1].i);
    if (!first || !second)
        return -ESRCH;
    if (!process_inspectable(first->process) || !process_inspectable(second->process))
        return -EPERM;
    if (a[2].u >= KCMP_TYPES)
        return -EINVAL;
    const void *left = shared_object(first, a[2].i, a[3].i);
    const void *right = shared_object(second, a[2].i, a[4].i);
    int error = left && a[2].i == KCMP_EPOLL_TFD ? find_watched(second, a[4].ptr, &right) : 0;
    if (error)
        return error;
    if (!left || !right)
        return -EBADF;
    /* Hashed, so that the order tells nothing of the sentry's addresses. */
    uint64_t left_rank = hash_number((uintptr_t)left), right_rank = hash_number((uintptr_t)right);
    return left == right ? 0 : 1 + (left_rank > right_rank);
}
