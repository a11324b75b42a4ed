/* Closing, copying and controlling descriptors. */
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sentry/sys/fcntl_file.h"
#include "sentry/sys/fcntl_stream.h"
#include "sentry/sys/syscall.h"
#include "vfs/core/async.h"
#include "vfs/core/inode.h"
#include "vfs/core/ioctl.h"
#include "vfs/core/version.h"

#define SETTABLE_FLAGS (O_APPEND | O_ASYNC | O_DIRECT | O_NOATIME | O_NONBLOCK)

long sys_close(struct task *t, const union arg *a)
{
    return fd_close(t->caller.fds, a[0].i);
}

long sys_close_range(struct task *t, const union arg *a)
{
    if ((a[2].u & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC)) || a[0].u > a[1].u)
        return -EINVAL;
    if ((a[2].u & CLOSE_RANGE_UNSHARE) && t->caller.fds->refs > 1) {
        struct fd_table *copy = fd_table_copy(t->caller.fds);
        if (!copy)
            return -ENOMEM;
        task_set_fds(t, copy);
    }
    struct fd_table *table = t->caller.fds;
    for (unsigned fd = a[0].u; fd <= a[1].u && fd < (unsigned)table->size; fd++) {
        if (!(a[2].u & CLOSE_RANGE_CLOEXEC))
            fd_close(table, (int)fd);
        else if (table->entries[fd].file)
            table->entries[fd].cloexec = true;
    }
    return 0;
}

long sys_dup(struct task *t, const union arg *a)
{
    struct file *file = fd_lookup_any(t->caller.fds, a[0].i);
    return file ? fd_install(t->caller.fds, file, false) : -EBADF;
}

static long duplicate_onto(struct fd_table *table, int from, int to, bool cloexec)
{
    struct file *file = fd_lookup_any(table, from);
    if (file && from == to)
        return to;
    return file && to >= 0 && to < fd_limit() ? fd_install_at(table, to, file, cloexec) : -EBADF;
}

long sys_dup2(struct task *t, const union arg *a)
{
    return duplicate_onto(t->caller.fds, a[0].i, a[1].i, false);
}

long sys_dup3(struct task *t, const union arg *a)
{
    if ((a[2].i & ~O_CLOEXEC) || a[0].i == a[1].i)
        return -EINVAL;
    return duplicate_onto(t->caller.fds, a[0].i, a[1].i, a[2].i);
}

static long duplicate_from(struct fd_table *table, struct file *file, unsigned min, bool cloexec)
{
    int fd = min < (unsigned)fd_limit() ? fd_find_free(table, (int)min) : -EINVAL;
    return fd < 0 ? fd : fd_install_at(table, fd, file, cloexec);
}

static int set_flags(struct file *file, int flags)
{
    const struct cred *cred = caller->cred;
    if ((flags & ~file->flags & O_NOATIME) && file_inode(file)->uid != cred->fsuid &&
        !cred_capable(cred, CAP_FOWNER))
        return -EPERM;
    if ((flags & ~file->flags & O_DIRECT) && !inode_is_storage(file_inode(file)) &&
        !S_ISFIFO(file_inode(file)->mode))
        return -EINVAL;
    if (!async_possible(file))
        flags = (flags & ~O_ASYNC) | (file->flags & O_ASYNC);
    if ((flags & ~file->flags & O_ASYNC) && stream_becomes_async(current_task(), file))
        return -ENOMEM;
    if (file->lease)
        inode_outdate(file_inode(file), ASPECT_TERMS);
    file->flags = (file->flags & ~SETTABLE_FLAGS) | (flags & SETTABLE_FLAGS);
    if (file->ops->lease)
        file_poll(file); /* which recalls its rings, to be lent on the new terms */
    return 0;
}

long sys_fcntl(struct task *t, const union arg *a)
{
    struct fd_table *table = t->caller.fds;
    int fd = a[0].i;
    int command = a[1].i;
    struct file *file = t->pinned[0] ?: fd_lookup_any(table, fd);
    if (!file)
        return -EBADF;
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return duplicate_from(table, file, a[2].u, command == F_DUPFD_CLOEXEC);
    case F_GETFD:
        return table->entries[fd].cloexec ? FD_CLOEXEC : 0;
    case F_SETFD:
        table->entries[fd].cloexec = a[2].i & FD_CLOEXEC;
        return 0;
    case F_GETFL:
        return file->flags;
    default:
        break;
    }

    if (!task_pin_file(t, 0, fd))
        return -EBADF;
    if (command == F_SETFL)
        return set_flags(file, a[2].i);
    long result = fcntl_file(t, file, command, a[2]);
    return result == -EINVAL ? fcntl_stream(t, file, command, a[2]) : result;
}

static int switch_flag(struct file *file, int flag, guest_ptr arg)
{
    int on;
    int error = copy_in(&on, arg, sizeof on)
                    ?: set_flags(file, on ? file->flags | flag : file->flags & ~flag);
    return error ?: !on == !(file->flags & flag) ? 0 : -ENOTTY;
}

long sys_ioctl(struct task *t, const union arg *a)
{
    struct file *file = task_pin_file(t, 0, a[0].i);
    if (!file)
        return -EBADF;
    switch (a[1].u) {
    case FIOCLEX:
    case FIONCLEX:
        t->caller.fds->entries[a[0].i].cloexec = a[1].u == FIOCLEX;
        return 0;
    case FIONBIO:
        return switch_flag(file, O_NONBLOCK, a[2].ptr);
    case FIOASYNC:
        return switch_flag(file, O_ASYNC, a[2].ptr);
    case FIOSETOWN:
    case FIOGETOWN:
    case SIOCSPGRP:
    case SIOCGPGRP:
        return ioctl_owner(t, file, a[1].u, a[2].ptr);
    default:
        return file_ioctl(file, a[1].u, a[2].ptr);
    }
}
