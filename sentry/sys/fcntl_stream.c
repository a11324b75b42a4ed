#include "sentry/sys/fcntl_stream.h"

#include <errno.h>
#include <limits.h>
#include <sys/socket.h>

#include "vfs/core/async.h"
#include "vfs/core/special.h"
#include "vfs/dev/stdio.h"
#include "vfs/pipe/pipe.h"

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

static bool owner_exists(struct f_owner_ex who)
{
    switch (who.type) {
    case F_OWNER_TID:
        return task_find(who.pid);
    case F_OWNER_PID:
        return process_find(who.pid);
    default:
        return process_hooks.group_session(who.pid) >= 0;
    }
}

static struct f_owner_ex get_owner(struct file *file)
{
    struct f_owner_ex who = async_owner(file).who;
    if (!owner_exists(who))
        who.pid = 0;
    return who;
}

static int set_owner(struct file *file, int fd, struct f_owner_ex who)
{
    if ((unsigned)who.type > F_OWNER_PGRP)
        return -EINVAL;
    if (who.pid && !task_find(who.pid) && !process_find(who.pid) &&
        process_hooks.group_session(who.pid) < 0)
        return -ESRCH;
    return async_set_owner(file, (struct async_owner){who, async_owner(file).signal, fd});
}

long fcntl_stream(struct task *t, struct file *file, int command, union arg arg)
{
    int fd = t->args[0].i;
    struct f_owner_ex who;
    switch (command) {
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
        who.type = arg.i < 0 ? F_OWNER_PGRP : F_OWNER_PID;
        who.pid = arg.i < 0 ? -arg.i : arg.i;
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

long ioctl_owner(struct task *t, struct file *file, unsigned request, guest_ptr arg)
{
    union arg owner = {0};
    if (!S_ISSOCK(file_inode(file)->mode))
        return -ENOTTY;
    if (request == FIOSETOWN || request == SIOCSPGRP)
        return copy_in(&owner.i, arg, sizeof owner.i) ?: fcntl_stream(t, file, F_SETOWN, owner);
    owner.i = (int)fcntl_stream(t, file, F_GETOWN, owner);
    return copy_out(arg, &owner.i, sizeof owner.i);
}

/* A terminal that has no owner signals its foreground job, or else the caller. */
int stream_becomes_async(struct task *t, struct file *file)
{
    struct async_owner owner = async_owner(file);
    pid_t job = terminal_foreground(file);
    owner.fd = t->args[0].i;
    if (!owner.who.pid && job >= 0)
        owner.who = job ? (struct f_owner_ex){F_OWNER_PGRP, job}
                        : (struct f_owner_ex){F_OWNER_PID, t->process->ids.pid};
    return async_set_owner(file, owner);
}
