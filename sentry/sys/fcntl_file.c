#include "sentry/sys/fcntl_file.h"

#include <sys/file.h>

#include "sentry/sys/syscall.h"
#include "vfs/core/dnotify.h"
#include "vfs/core/file_lease.h"
#include "vfs/core/lock.h"

long sys_flock(struct task *t, const union arg *a)
{
    int type = a[1].i & ~LOCK_NB;

    if (type != LOCK_SH && type != LOCK_EX && type != LOCK_UN)
        return -EINVAL;

    struct file *file = task_pin_file(t, 0, a[0].i);

    return file ? lock_whole_file(file, a[1].i) : -EBADF;
}

static long test_lock(struct file *file, const struct fd_table *table, guest_ptr arg)
{
    struct flock request;
    int error = copy_in(&request, arg, sizeof request);

    if (!error)
        error = lock_test_record(file, table, &request);
    return error ? error : copy_out(arg, &request, sizeof request);
}

static long set_lock(struct file *file, const struct fd_table *table, guest_ptr arg, bool wait)
{
    struct flock request;
    int error = copy_in(&request, arg, sizeof request);

    return error ? error : lock_set_record(file, table, &request, wait);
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

long fcntl_file(struct task *t, struct file *file, int command, union arg arg)
{
    const struct fd_table *table = t->caller.fds;

    switch (command) {
    case F_GETLK:
        return test_lock(file, table, arg.ptr);
    case F_OFD_GETLK:
        return test_lock(file, NULL, arg.ptr);
    case F_SETLK:
    case F_SETLKW:
        /* If the descriptor was closed during the wait, no close is left to drop the lock. */
        if (t->call.retried && fd_lookup(table, t->args[0].i) != file)
            return -EBADF;
        return set_lock(file, table, arg.ptr, command == F_SETLKW);
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return set_lock(file, NULL, arg.ptr, command == F_OFD_SETLKW);
    case F_SETLEASE:
        return file_lease_set(file, t->args[0].i, arg.i);
    case F_GETLEASE:
        return file_lease_get(file);
    case F_NOTIFY:
        return dnotify_set(file, t->args[0].i, arg.u);
    case F_GET_RW_HINT:
        return copy_out(arg.ptr, &(uint64_t){file_inode(file)->write_hint}, sizeof(uint64_t));
    case F_SET_RW_HINT:
        return set_write_hint(file_inode(file), arg.ptr);
    case F_ADD_SEALS:
        return file_seals(file, &arg.u);
    case F_GET_SEALS:
        return file_seals(file, NULL);
    default:
        return -EINVAL;
    }
}
