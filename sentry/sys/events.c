/* Making and setting up epoll instances, eventfds, timerfds and signalfds. */
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "abi/guest/signal_rules.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/signalfd.h"
#include "vfs/events/epoll.h"
#include "vfs/events/eventfd.h"
#include "vfs/events/timerfd.h"

#define COMMON_FLAGS (O_CLOEXEC | O_NONBLOCK)

/* Takes over the reference to `file`, which is NULL if there was no memory for it. */
static int install_new(struct task *t, struct file *file, int flags)
{
    int fd = file ? fd_install(t->caller.fds, file, flags & O_CLOEXEC) : -ENOMEM;
    file_put(file);
    return fd;
}

long sys_epoll_create(struct task *t, const union arg *a)
{
    return a[0].i <= 0 ? -EINVAL : install_new(t, epoll_new(), 0);
}

long sys_epoll_create1(struct task *t, const union arg *a)
{
    return a[0].i & ~EPOLL_CLOEXEC ? -EINVAL : install_new(t, epoll_new(), a[0].i);
}

long sys_epoll_ctl(struct task *t, const union arg *a)
{
    struct epoll_event event = {0};
    if (a[1].i != EPOLL_CTL_DEL && copy_in(&event, a[3].ptr, sizeof event))
        return -EFAULT;
    struct file *file = fd_lookup(t->caller.fds, a[0].i);
    struct file *target = fd_lookup(t->caller.fds, a[2].i);
    return file && target ? epoll_control(file, a[1].i, target, a[2].i, event) : -EBADF;
}

long sys_eventfd2(struct task *t, const union arg *a)
{
    if (a[1].i & ~(COMMON_FLAGS | EFD_SEMAPHORE))
        return -EINVAL;
    return install_new(t, eventfd_new(a[0].u, a[1].i), a[1].i);
}

long sys_timerfd_create(struct task *t, const union arg *a)
{
    clockid_t clock = a[0].i;
    if (a[1].i & ~COMMON_FLAGS)
        return -EINVAL;
    if (clock == CLOCK_REALTIME_ALARM || clock == CLOCK_BOOTTIME_ALARM) {
        if (!cred_capable(t->caller.cred, CAP_WAKE_ALARM))
            return -EPERM;
        clock = clock == CLOCK_REALTIME_ALARM ? CLOCK_REALTIME : CLOCK_BOOTTIME;
    }
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME)
        return -EINVAL;
    return install_new(t, timerfd_new(clock, a[1].i), a[1].i);
}

long sys_timerfd_settime(struct task *t, const union arg *a)
{
    struct itimerspec setting;
    struct file *file = fd_lookup(t->caller.fds, a[0].i);

    if (copy_in(&setting, a[2].ptr, sizeof setting))
        return -EFAULT;
    if ((a[1].i & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET)) ||
        !timespec_valid(setting.it_value) || !timespec_valid(setting.it_interval))
        return -EINVAL;
    if (!file || !is_timerfd(file))
        return file ? -EINVAL : -EBADF;
    struct itimerspec old = timerfd_get(file);
    timerfd_set(file, setting, a[1].i & TFD_TIMER_ABSTIME);
    return copy_optional_out(a[3].ptr, &old, sizeof old);
}

long sys_timerfd_gettime(struct task *t, const union arg *a)
{
    struct file *file = fd_lookup(t->caller.fds, a[0].i);
    if (!file || !is_timerfd(file))
        return file ? -EINVAL : -EBADF;
    struct itimerspec setting = timerfd_get(file);
    return copy_out(a[1].ptr, &setting, sizeof setting);
}

long sys_signalfd4(struct task *t, const union arg *a)
{
    int flags = a[3].i;
    sigmask set;
    if (a[2].ul != sizeof set)
        return -EINVAL;
    if (copy_in(&set, a[1].ptr, sizeof set))
        return -EFAULT;
    if (flags & ~COMMON_FLAGS)
        return -EINVAL;
    set &= ~SIGNALS_UNBLOCKABLE;
    if (a[0].i == -1)
        return install_new(t, signalfd_new(set, flags), flags);
    struct file *file = fd_lookup(t->caller.fds, a[0].i);
    int err = file ? signalfd_change(file, set) : -EBADF;
    return err ? err : a[0].i;
}
