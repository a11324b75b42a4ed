/* read, write and their kin. */
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "sentry/fast/fast_paths.h"
#include "sentry/sys/syscall.h"

#define RWF_KNOWN (RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND)

/* Each handler here serves a read, and the write that takes the same arguments. */
static bool is_write(const struct task *t)
{
    return t->nr == SYS_write || t->nr == SYS_pwrite64 || t->nr == SYS_writev ||
           t->nr == SYS_pwritev || t->nr == SYS_pwritev2;
}

/* A blocking write goes on until all of it is written. */
static long write_all(struct task *t, struct file *file, struct io *from, off_t *pos, bool wait)
{
    size_t *progress = &t->call.progress;
    long count;
    io_seek(from, *progress);
    do {
        count = file_write(file, from, pos);
        *progress += MAX(count, 0);
    } while (count > 0 && from->left && file->queue && !(count = call_yield()));

    if (count == -EAGAIN && wait)
        count = file_wait(file, POLLOUT);
    return call_is_wait(count) || !*progress ? count : (long)*progress;
}

/* /dev/zero and its kin have no end, so a huge read of one is made a slice at a time. */
static long read_device(struct task *t, struct file *file, struct io *to, off_t *pos)
{
    size_t *progress = &t->call.progress;
    long count;
    io_seek(to, *progress);
    do {
        size_t rest = to->left - MIN(to->left, CALL_SLICE_BYTES);
        to->left -= rest;
        count = file_read(file, to, pos);
        to->left += rest;
        *progress += MAX(count, 0);
    } while (count == CALL_SLICE_BYTES && to->left && !(count = call_yield()));
    return call_is_wait(count) || !*progress ? count : (long)*progress;
}

static long transfer(struct task *t, struct file *file, struct io *io, off_t *pos, bool wait)
{
    if (is_write(t))
        return write_all(t, file, io, pos, wait);
    if (io->left > CALL_SLICE_BYTES && file->ops->seek && S_ISCHR(file_inode(file)->mode))
        return read_device(t, file, io, pos);
    long count = file_read(file, io, pos);
    return count == -EAGAIN && wait ? file_wait(file, POLLIN) : count;
}

static int find_file(struct task *t, int fd, const off_t *pos, struct file **out)
{
    if (pos && *pos < 0)
        return -EINVAL;
    struct file *file = *out = task_pin_file(t, 0, fd);
    if (!file)
        return -EBADF;
    /* An eventfd and its kin have no type; they accept lseek, but have no positions. */
    if (pos && (!file->ops->seek || !(file_inode(file)->mode & S_IFMT)))
        return -ESPIPE;
    if (!(is_write(t) ? file_writable(file) : file_readable(file)))
        return -EBADF;
    bool able = is_write(t) ? file->ops->write : file->ops->read;
    return able || S_ISDIR(file_inode(file)->mode) ? 0 : -EINVAL;
}

long sys_read(struct task *t, const union arg *a)
{
    off_t *pos = t->nr == SYS_pread64 || t->nr == SYS_pwrite64 ? &(off_t){a[3].l} : NULL;
    struct file *file;
    int error = find_file(t, a[0].i, pos, &file);
    if (error)
        return error;
    if (!guest_range_valid(a[1].ptr, a[2].ul))
        return -EFAULT;
    error = is_write(t) ? 0 : task_lend_for_read(t, file, a[2].ul);
    if (error)
        return error;

    struct io io = io_guest(a[1].ptr, a[2].ul);
    return transfer(t, file, &io, pos, true);
}

/* An offset of -1 is the file's own position, except to preadv and pwritev. */
long sys_preadv2(struct task *t, const union arg *a)
{
    off_t *pos =
        a[3].l != -1 || t->nr == SYS_preadv || t->nr == SYS_pwritev ? &(off_t){a[3].l} : NULL;
    int flags = a[5].i;
    struct file *file;
    AUTO_IO struct io io = {0};
    int error = find_file(t, a[0].i, pos, &file) ?: io_guest_vector(&io, a[1].ptr, a[2].ul);
    if (error || !io.left)
        return error;
    if (flags & ~RWF_KNOWN)
        return -EOPNOTSUPP;

    int file_flags = file->flags;
    if (flags & RWF_APPEND)
        file->flags |= O_APPEND;
    if (flags & (RWF_DSYNC | RWF_SYNC))
        file->flags |= O_DSYNC;
    long result = transfer(t, file, &io, pos, !(flags & RWF_NOWAIT));
    file->flags = file_flags;
    return result;
}

long sys_lseek(struct task *t, const union arg *a)
{
    struct file *file = fd_lookup(t->caller.fds, a[0].i);
    return file ? file_seek(file, a[1].l, a[2].i) : -EBADF;
}
