/* Making pipes, and the calls that move bytes between files. */
#include <fcntl.h>
#include <unistd.h>

#include "sentry/sys/syscall.h"
#include "vfs/core/inode.h"
#include "vfs/core/ready.h"
#include "vfs/pipe/pipe.h"
#include "vfs/pipe/splice.h"

#define SPLICE_FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT)

int install_pair(struct task *t, struct file *ends[2], bool cloexec, guest_ptr at)
{
    int fds[2], error = 0;
    for (int i = 0; i < 2; i++) {
        fds[i] = fd_install(t->caller.fds, ends[i], cloexec);
        error = MIN(error, fds[i]);
        file_put(ends[i]);
    }
    error = error ?: copy_out(at, fds, sizeof fds);
    for (int i = 0; error && i < 2; i++)
        fd_close(t->caller.fds, fds[i]);
    return error;
}

long sys_pipe2(struct task *t, const union arg *a)
{
    struct file *ends[2];
    int flags = a[1].i;
    if (flags & ~(O_CLOEXEC | O_NONBLOCK | O_DIRECT))
        return -EINVAL;
    return pipe_create(flags & ~O_CLOEXEC, ends)
               ?: install_pair(t, ends, flags & O_CLOEXEC, a[0].ptr);
}

/* A transfer, with the offsets that the guest passed by pointer. */
struct move {
    struct splice splice;
    guest_ptr in_at, out_at;
    off_t in_offset, out_offset;
};

static int pin_files(struct task *t, struct splice *splice, int in, int out)
{
    splice->in = task_pin_file(t, 0, in);
    splice->out = task_pin_file(t, 1, out);
    return splice->in && splice->out ? 0 : -EBADF;
}

static bool modes_allow(const struct splice *splice)
{
    return file_readable(splice->in) && file_writable(splice->out);
}

static int load_offsets(struct move *move)
{
    move->splice.in_pos = move->in_at.raw ? &move->in_offset : NULL;
    move->splice.out_pos = move->out_at.raw ? &move->out_offset : NULL;
    return copy_optional_in(&move->in_offset, move->in_at, sizeof(off_t))
               ?: copy_optional_in(&move->out_offset, move->out_at, sizeof(off_t));
}

static long run_move(struct move *move, size_t len)
{
    if (move->in_offset < 0 || move->out_offset < 0 || (ssize_t)len < 0)
        return -EINVAL;
    long count = splice_move(&move->splice, MIN(len, IO_MAX_BYTES));
    if (count <= 0)
        return count;
    if (copy_optional_out(move->in_at, &move->in_offset, sizeof(off_t)))
        return -EFAULT;
    return copy_optional_out(move->out_at, &move->out_offset, sizeof(off_t)) ?: count;
}

/* O_NONBLOCK on either pipe counts as SPLICE_F_NONBLOCK, which concerns only the pipes. */
static long wait_if_stalled(const struct splice *splice, long result, unsigned flags)
{
    if (result != -EAGAIN)
        return result;
    if ((splice_is_pipe(splice->in) && (splice->in->flags & O_NONBLOCK)) ||
        (splice_is_pipe(splice->out) && (splice->out->flags & O_NONBLOCK)))
        flags |= SPLICE_F_NONBLOCK;
    if ((flags & SPLICE_F_NONBLOCK) && splice_is_pipe(splice->stalled))
        return -EAGAIN;
    return file_wait(splice->stalled, splice->stalled == splice->in ? POLLIN : POLLOUT);
}

/* Directories, and the anonymous files such as eventfds, have no bytes to splice. */
static bool holds_bytes(const struct file *file)
{
    mode_t mode = file_inode(file)->mode;
    return (mode & S_IFMT) && !S_ISDIR(mode);
}

static int check_spliceable(const struct splice *splice)
{
    bool appends = (splice->out->flags & O_APPEND) && !splice_is_pipe(splice->out);
    return holds_bytes(splice->in) && holds_bytes(splice->out) && !appends ? 0 : -EINVAL;
}

long sys_sendfile(struct task *t, const union arg *a)
{
    struct move move = {.in_at = a[2].ptr};
    struct splice *splice = &move.splice;
    if (load_offsets(&move))
        return -EFAULT;
    if (pin_files(t, splice, a[1].i, a[0].i) || !file_readable(splice->in))
        return -EBADF;
    if (splice->in_pos && !splice->in->ops->seek)
        return -ESPIPE;
    if (!file_writable(splice->out))
        return -EBADF;
    if (check_spliceable(splice) || splice_is_pipe(splice->in) || a[3].l < 0 ||
        (!splice->in->ops->seek && !splice_is_pipe(splice->out)))
        return -EINVAL;

    /* A pipe takes what fits; anything else is written to as by a blocking write. */
    size_t len = MIN(a[3].ul, IO_MAX_BYTES), *progress = &t->call.progress;
    long count;
    do {
        count = run_move(&move, MIN(len - *progress, CALL_SLICE_BYTES));
        *progress += (size_t)MAX(count, 0);
    } while (count > 0 && *progress < len && !splice_is_pipe(splice->out) &&
             !(count = call_yield()));
    count = wait_if_stalled(splice, count, 0);
    return *progress && !call_is_wait(count) ? (long)*progress : count;
}

long sys_splice(struct task *t, const union arg *a)
{
    struct move move = {.in_at = a[1].ptr, .out_at = a[3].ptr};
    struct splice *splice = &move.splice;
    if (!a[4].ul)
        return 0;
    if (a[5].u & ~SPLICE_FLAGS)
        return -EINVAL;
    if (pin_files(t, splice, a[0].i, a[2].i))
        return -EBADF;
    struct file *in = splice->in, *out = splice->out;
    if ((splice_is_pipe(in) && move.in_at.raw) || (splice_is_pipe(out) && move.out_at.raw))
        return -ESPIPE;
    if (load_offsets(&move))
        return -EFAULT;
    if (!modes_allow(splice))
        return -EBADF;
    if ((!splice_is_pipe(in) && !splice_is_pipe(out)) || file_inode(in) == file_inode(out) ||
        (splice->in_pos && !in->ops->seek) || (splice->out_pos && !out->ops->seek) ||
        check_spliceable(splice))
        return -EINVAL;
    return wait_if_stalled(splice, run_move(&move, MIN(a[4].ul, IO_MAX_BYTES)), a[5].u);
}

long sys_tee(struct task *t, const union arg *a)
{
    struct splice splice = {.keep = true};
    if (a[3].u & ~SPLICE_FLAGS)
        return -EINVAL;
    if (!a[2].ul)
        return 0;
    if (pin_files(t, &splice, a[0].i, a[1].i) || !modes_allow(&splice))
        return -EBADF;
    if (!splice_is_pipe(splice.in) || !splice_is_pipe(splice.out) ||
        file_inode(splice.in) == file_inode(splice.out))
        return -EINVAL;
    return wait_if_stalled(&splice, splice_move(&splice, a[2].ul), a[3].u);
}

long sys_vmsplice(struct task *t, const union arg *a)
{
    AUTO_IO struct io io = {0};
    if (a[3].u & ~SPLICE_FLAGS)
        return -EINVAL;
    struct file *file = task_pin_file(t, 0, a[0].i);
    if (!file)
        return -EBADF;
    int err = io_guest_vector(&io, a[1].ptr, a[2].ul);
    if (err || !io.left)
        return err;
    if (!splice_is_pipe(file))
        return -EBADF;
    bool writing = file_writable(file);
    long count = writing ? file_write(file, &io, NULL) : file_read(file, &io, NULL);
    if (count != -EAGAIN || (a[3].u & SPLICE_F_NONBLOCK))
        return count;
    return file_wait(file, writing ? POLLOUT : POLLIN);
}

static int check_copy_files(const struct splice *splice)
{
    mode_t in = file_inode(splice->in)->mode, out = file_inode(splice->out)->mode;
    if (S_ISDIR(in) || S_ISDIR(out))
        return -EISDIR;
    if (!S_ISREG(in) || !S_ISREG(out))
        return -EINVAL;
    if (!modes_allow(splice) || (splice->out->flags & O_APPEND))
        return -EBADF;
    return file_inode(splice->in)->fs->synthetic ? -EXDEV : 0;
}

/* Returns how many of `len` bytes there are to copy. */
static long check_copy_range(const struct splice *splice, uint64_t len)
{
    struct stat source;
    uint64_t from =
        (uint64_t)(splice->in_pos ? *splice->in_pos : file_seek(splice->in, 0, SEEK_CUR));
    uint64_t to =
        (uint64_t)(splice->out_pos ? *splice->out_pos : file_seek(splice->out, 0, SEEK_CUR));
    if (from + len < from || to + len < to)
        return -EOVERFLOW;
    if ((off_t)from < 0 || (off_t)to < 0)
        return -EINVAL;
    if (to == INT64_MAX)
        return -EFBIG;
    inode_stat(file_inode(splice->in), &source);
    uint64_t size = (uint64_t)source.st_size;
    len = from < size ? MIN(len, size - from) : 0;
    if (file_inode(splice->in) == file_inode(splice->out) && to < from + len && from < to + len)
        return -EINVAL;
    return (long)len;
}

long sys_copy_file_range(struct task *t, const union arg *a)
{
    struct move move = {.in_at = a[1].ptr, .out_at = a[3].ptr};
    if (pin_files(t, &move.splice, a[0].i, a[2].i))
        return -EBADF;
    if (load_offsets(&move))
        return -EFAULT;
    int err = a[5].u ? -EINVAL : check_copy_files(&move.splice);
    size_t *progress = &t->call.progress;
    long count;
    do {
        long len = err ? err : check_copy_range(&move.splice, a[4].ul - *progress);
        count = len <= 0 ? len : run_move(&move, MIN((size_t)len, CALL_SLICE_BYTES));
        *progress += (size_t)MAX(count, 0);
    } while (count == CALL_SLICE_BYTES && *progress + CALL_SLICE_BYTES <= IO_MAX_BYTES &&
             !(count = call_yield()));
    return call_is_wait(count) || !*progress ? count : (long)*progress;
}
