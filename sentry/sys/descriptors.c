/* Closing, copying and controlling descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/jobs.h"
#include "vfs/core/async.h"
#include "vfs/core/dnotify.h"
#include "vfs/core/file_lease.h"
#include "vfs/core/inode.h"
#include "vfs/core/ioctl.h"
#include "vfs/core/lock.h"
#include "vfs/core/version.h"
#include "vfs/dev/stdio.h"
#include "vfs/pipe/pipe.h"
#include "vfs/tty/terminal.h"

/* The caller's own pipe keeps its size. */
static long pipe_size(struct file *file, bool setting, unsigned bytes)
{
    if (is_pipe(file))
        return setting ? pipe_set_capacity(file, bytes) : (long)pipe_capacity(file);
    if (!is_stdio_stream(file) || !S_ISFIFO(file_inode(file)->mode))
        return -EBADF;
    long capacity = stdio_capacity(file);
    return setting && capacity >= 0 && bytes > capacity ? -EPERM : capacity;
}

static struct f_owner_ex get_owner(struct file *file)
{
    struct f_owner_ex who = async_owner(file).who;
    bool exists = who.type == F_OWNER_TID   ? task_find(who.pid) != NULL
                  : who.type == F_OWNER_PID ? process_find(who.pid) != NULL
                                            : jobs_find_group(who.pid) != NULL;

    if (!exists)
        who.pid = 0;
    return who;
}

static int set_owner(struct file *file, int fd, struct f_owner_ex who)
{
    if ((unsigned)who.type > F_OWNER_PGRP)
        return -EINVAL;
    if (who.pid && !process_of_id(who.pid) && !jobs_find_group(who.pid))
        return -ESRCH;
    return async_set_owner(file, (struct async_owner){who, async_owner(file).signal, fd});
}

static long lock_record(struct task *t, struct file *file, int command, guest_ptr arg)
{
    bool of_file = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
    const struct fd_table *table = of_file ? NULL : t->caller.fds;
    struct flock request;

    /* If the descriptor was closed during the wait, no close is left to drop the lock. */
    if (table && t->call.retried && fd_lookup(table, t->args[0].i) != file)
        return -EBADF;
    if (copy_in(&request, arg, sizeof request))
        return -EFAULT;
    if (command == F_GETLK || command == F_OFD_GETLK)
        return lock_test_record(file, table, &request) ?: copy_out(arg, &request, sizeof request);
    return lock_set_record(file, table, &request, command == F_SETLKW || command == F_OFD_SETLKW);
}

static long set_write_hint(struct inode *inode, guest_ptr arg)
{
    uint64_t hint;

    if (copy_in(&hint, arg, sizeof hint))
        return -EFAULT;
    if (hint > RWH_WRITE_LIFE_EXTREME)
        return -EINVAL;
    inode->write_hint = hint;
    return 0;
}

/* The commands on the open file. They may park the call, so `file` is pinned. */
static long fcntl_file(struct task *t, struct file *file, int command, union arg arg)
{
    int fd = t->args[0].i;
    struct f_owner_ex who;
    switch (command) {
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return lock_record(t, file, command, arg.ptr);
    case F_SETLEASE:
        return file_lease_set(file, fd, arg.i);
    case F_GETLEASE:
        return file_lease_get(file);
    case F_NOTIFY:
        return dnotify_set(file, fd, arg.u);
    case F_GET_RW_HINT:
        return copy_out(arg.ptr, &(uint64_t){file_inode(file)->write_hint}, sizeof(uint64_t));
    case F_SET_RW_HINT:
        return set_write_hint(file_inode(file), arg.ptr);
    case F_ADD_SEALS:
        return file_seals(file, &arg.u);
    case F_GET_SEALS:
        return file_seals(file, NULL);
    case F_GETPIPE_SZ:
    case F_SETPIPE_SZ:
        return pipe_size(file, command == F_SETPIPE_SZ, arg.u);
    case F_GETOWN:
        who = get_owner(file);
        return who.type == F_OWNER_PGRP ? -who.pid : who.pid;
    case F_GETOWN_EX:
        who = get_owner(file);
        return copy_out(arg.ptr, &who, sizeof who);
    case F_SETOWN:
        if (arg.i == INT_MIN)
            return -EINVAL;
        who = (struct f_owner_ex){arg.i < 0 ? F_OWNER_PGRP : F_OWNER_PID, abs(arg.i)};
        return set_owner(file, fd, who);
    case F_SETOWN_EX:
        return copy_in(&who, arg.ptr, sizeof who) ? -EFAULT : set_owner(file, fd, who);
    case F_GETSIG:
        return async_owner(file).signal;
    case F_SETSIG:
        if (arg.u > SIGNAL_MAX)
            return -EINVAL;
        return async_set_owner(file, (struct async_owner){async_owner(file).who, arg.i, fd});
    default:
        return -EINVAL;
    }
}

/* A socket's other way to F_GETOWN and F_SETOWN. */
static long ioctl_owner(struct task *t, struct file *file, unsigned request, guest_ptr arg)
{
    union arg owner = {0};
    if (!S_ISSOCK(file_inode(file)->mode))
        return -ENOTTY;
    if (request == FIOSETOWN || request == SIOCSPGRP)
        return copy_in(&owner.i, arg, sizeof owner.i) ?: fcntl_file(t, file, F_SETOWN, owner);
    owner.i = (int)fcntl_file(t, file, F_GETOWN, owner);
    return copy_out(arg, &owner.i, sizeof owner.i);
}

/* A terminal that has no owner signals its foreground job, or else the caller. */
static int stream_becomes_async(struct task *t, struct file *file)
{
    struct async_owner owner = async_owner(file);
    pid_t job = terminal_foreground(file);
    owner.fd = t->args[0].i;
    if (!owner.who.pid && job >= 0)
        owner.who = job ? (struct f_owner_ex){F_OWNER_PGRP, job}
                        : (struct f_owner_ex){F_OWNER_PID, t->process->ids.pid};
    return async_set_owner(file, owner);
}

long sys_flock(struct task *t, const union arg *a)
{
    int type = a[1].i & ~LOCK_NB;

    if (type != LOCK_SH && type != LOCK_EX && type != LOCK_UN)
        return -EINVAL;

    struct file *file = task_pin_file(t, 0, a[0].i);

    return file ? lock_whole_file(file, a[1].i) : -EBADF;
}

#define SETTABLE_FLAGS (O_APPEND | O_ASYNC | O_DIRECT | O_NOATIME | O_NONBLOCK)

long sys_close(struct task *t, const union arg *a)
{
    return fd_close(t->caller.fds, a[0].i);
}

long sys_close_range(struct task *t, const union arg *a)
{
    if ((a[2].u & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC)) || a[0].u > a[1].u)
        return -EINVAL;
    if ((a[2].u & CLOSE_RANGE_UNSHARE) && sys_unshare(t, &(union arg){.ul = CLONE_FILES}))
        return -ENOMEM;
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

long sys_dup2(struct task *t, const union arg *a)
{
    if (a[0].i == a[1].i)
        return fd_lookup_any(t->caller.fds, a[0].i) ? a[0].i : -EBADF;
    return sys_dup3(t, (union arg[3]){a[0], a[1]});
}

long sys_dup3(struct task *t, const union arg *a)
{
    if ((a[2].i & ~O_CLOEXEC) || a[0].i == a[1].i)
        return -EINVAL;
    struct file *file = fd_lookup_any(t->caller.fds, a[0].i);
    return file && a[1].u < (unsigned)fd_limit()
               ? fd_install_at(t->caller.fds, a[1].i, file, a[2].i)
               : -EBADF;
}

static int set_flags(struct file *file, int flags)
{
    if ((flags & ~file->flags & O_NOATIME) && !caller_owns(file_inode(file)))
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
        fd = a[2].u < (unsigned)fd_limit() ? fd_find_free(table, a[2].i) : -EINVAL;
        return fd < 0 ? fd : fd_install_at(table, fd, file, command == F_DUPFD_CLOEXEC);
    case F_GETFD:
        return table->entries[fd].cloexec ? FD_CLOEXEC : 0;
    case F_SETFD:
        table->entries[fd].cloexec = a[2].i & FD_CLOEXEC;
        return 0;
    case F_GETFL:
        return file->flags;
    }

    if (!task_pin_file(t, 0, fd))
        return -EBADF;
    return command == F_SETFL ? set_flags(file, a[2].i) : fcntl_file(t, file, command, a[2]);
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
