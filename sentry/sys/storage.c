/*
 * The calls on a file's size and storage. What is written is in memory at once, and syncing takes
 * it further only on a share that is kept in step with the host.
 */
#include "sentry/sys/path_arg.h"
#include "sentry/writeback/changes.h"
#include "vfs/core/attributes.h"

#define SYNC_RANGE_FLAGS                                                                           \
    (SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER)

long sys_truncate(struct task *t, const union arg *a)
{
    AUTO_PATH struct path found = {0};
    int error = a[1].l < 0 ? -EINVAL : path_arg_lookup(t, AT_FDCWD, a[0].ptr, 0, &found);

    return error ? error : vfs_truncate(found, a[1].l);
}

long sys_ftruncate(struct task *t, const union arg *a)
{
    struct file *file = fd_lookup(t->caller.fds, a[0].i);

    if (a[1].l < 0)
        return -EINVAL;
    return file ? file_truncate(file, a[1].l) : -EBADF;
}

long sys_fallocate(struct task *t, const union arg *a)
{
    struct file *file = fd_lookup(t->caller.fds, a[0].i);

    return file ? file_allocate(file, a[1].i, a[2].l, a[3].l) : -EBADF;
}

long sys_fsync(struct task *t, const union arg *a)
{
    const struct file *file = fd_lookup(t->caller.fds, a[0].i);

    return file ? file_sync(file) : -EBADF;
}

long sys_sync(struct task *t, const union arg *a)
{
    return changes_sync(false);
}

long sys_syncfs(struct task *t, const union arg *a)
{
    return fd_lookup(t->caller.fds, a[0].i) ? changes_sync(false) : -EBADF;
}

long sys_sync_file_range(struct task *t, const union arg *a)
{
    const struct file *file = fd_lookup(t->caller.fds, a[0].i);

    if (!file)
        return -EBADF;
    if ((a[3].u & ~SYNC_RANGE_FLAGS) || a[1].l < 0 || a[2].l < 0 || a[2].l > INT64_MAX - a[1].l)
        return -EINVAL;
    return S_ISREG(file_inode(file)->mode) || S_ISDIR(file_inode(file)->mode) ? 0 : -ESPIPE;
}

long sys_fadvise64(struct task *t, const union arg *a)
{
    const struct file *file = fd_lookup(t->caller.fds, a[0].i);

    if (!file)
        return -EBADF;
    if (S_ISFIFO(file_inode(file)->mode))
        return -ESPIPE;
    return a[2].l < 0 || a[3].u > POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

long sys_readahead(struct task *t, const union arg *a)
{
    const struct file *file = fd_lookup(t->caller.fds, a[0].i);

    if (!file || !file_readable(file))
        return -EBADF;
    return S_ISREG(file_inode(file)->mode) && a[2].l >= 0 ? 0 : -EINVAL;
}
