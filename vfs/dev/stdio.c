/*
 * The host's descriptors 0, 1 and 2, as files of the guest.
 *
 * Their descriptions are shared with the caller. Reads and writes go straight through, so offsets
 * and the order of output are the host's own; the guest's status flags stay in the sentry.
 */
#include "vfs/dev/stdio.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "abi/warden/stdio.h"
#include "base/call.h"
#include "base/heap.h"
#include "vfs/core/caller.h"
#include "vfs/core/name_cache.h"
#include "vfs/core/ready.h"
#include "vfs/core/special.h"
#include "vfs/dev/devices.h"
#include "vfs/stream/host_io.h"
#include "vfs/stream/output.h"
#include "vfs/stream/uring.h"
#include "vfs/tty/console.h"

#define STREAM_COUNT     3
#define ADOPTED_CAPACITY (64 * 1024L) /* the default: the warden keeps no end to ask */

/* Most streams are closed by the end of the run, which need not wait for the warden to follow. */
#define CLOSING_DELAY (10 * MILLISECOND)

/* One of the three, which stays for the whole run; or an adopted pipe. */
struct standard {
    struct inode inode;
    int fd, flags;     /* `fd` is -1 once it has been closed on the host */
    unsigned host_fds; /* a bit for each host descriptor that it stands for */
    unsigned open_files;
    struct timer closing;
    dev_t host_dev;
    bool is_stream, is_regular; /* on the host */
    bool is_settled;            /* on how to reach the stream */
    bool adopted;
    struct host_stream stream;
    struct wait_queue queue;
};

static struct standard standards[STREAM_COUNT];

static struct standard *standard_of(const struct file *file)
{
    return container_of(file_inode(file), struct standard, inode);
}

static long ask_warden(int stream, enum stdio_op op, int *fd)
{
    struct stdio_request request = {.op = op, .stream = (uint32_t)stream};
    int number = 0;
    struct warden_exchange exchange = {&request, sizeof request, .reply = &number,
                                       .reply_size = sizeof number, .reply_fd = fd};
    long len = warden_await(REQUEST_STDIO, &exchange);
    return len < 0 ? len : number;
}

static struct host_stream *stream_of(const struct file *file)
{
    return &standard_of(file)->stream;
}

/* Before its first transfer, a pipe is reopened so as never to block. 0, or it parks the call. */
static long settle_stream(const struct file *file)
{
    struct standard *standard = standard_of(file);
    bool may_reopen = !standard->is_settled && S_ISFIFO(standard->inode.mode) && current_call;
    int own = -1;
    long result = may_reopen ? ask_warden(standard->fd, STDIO_REOPEN, &own) : 0;
    if (call_is_wait(result))
        return result;
    standard->is_settled = true;
    if (own >= 0) {
        host_stream_release(&standard->stream);
        host_stream_init(&standard->stream, own, HOST_NONBLOCKING, &standard->queue);
        if (wait_queue_wants(&standard->queue, WAIT_ANY))
            host_stream_poll(&standard->stream); /* which watches it for them */
    }
    return 0;
}

static long stream_read(struct file *file, struct io *to, off_t *pos)
{
    return settle_stream(file) ?: host_stream_read(stream_of(file), to, 0);
}

long stdio_peek(struct file *file, struct io *to)
{
    return settle_stream(file) ?: host_stream_read(stream_of(file), to, MSG_PEEK);
}

void stdio_consume(struct file *file, size_t len)
{
    host_stream_consume(stream_of(file), len);
}

long stdio_capacity(struct file *file)
{
    const struct standard *standard = standard_of(file);
    return standard->adopted ? ADOPTED_CAPACITY : ask_warden(standard->fd, STDIO_CAPACITY, NULL);
}

long stdio_write_quietly(struct file *file, struct io *from)
{
    return settle_stream(file) ?: output_held ? -EAGAIN : output_write(stream_of(file), from, NULL);
}

int stdio_shutdown(struct file *file, int how)
{
    return shutdown(standard_of(file)->fd, how) ? -errno : 0;
}

static long stream_write(struct file *file, struct io *from, off_t *pos)
{
    long count = stdio_write_quietly(file, from);
    if (count == -EPIPE)
        process_hooks.signal_caller(SIGPIPE);
    return count;
}

static unsigned stream_poll(struct file *file)
{
    return host_stream_poll(stream_of(file)) & ~(output_held ? WRITABLE : 0);
}

long stdio_unread(struct file *file)
{
    struct standard *standard = standard_of(file);
    if (standard->adopted)
        return (long)host_stream_read_ahead(&standard->stream);
    long waiting = ask_warden(standard->fd, STDIO_UNREAD, NULL);
    if (waiting >= 0 && !S_ISSOCK(standard->inode.mode))
        waiting += (long)host_stream_available(&standard->stream);
    return waiting;
}

static long stdio_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    long waiting = request == FIONREAD ? stdio_unread(file) : -ENOTTY;
    if (call_is_wait(waiting))
        return waiting;
    return waiting < 0 ? -ENOTTY : copy_out_int(arg, (int)waiting);
}

/* Lets whoever is at the other end see the end of the file, or a broken pipe. */
static void close_on_host(struct timer *timer)
{
    struct standard *standard = container_of(timer, struct standard, closing);
    if (standard->open_files)
        return;
    if (host_stream_busy(&standard->stream)) {
        timer_arm(timer, time_now() + 10 * CLOSING_DELAY);
        return;
    }
    host_stream_release(&standard->stream);
    if (standard->stream.watch.fd != standard->fd)
        close(standard->stream.watch.fd);
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (standard->host_fds >> fd & 1) {
            close(fd);
            /* Its reply is of no use, and names no query. */
            warden_tell(REQUEST_STDIO, REPLY_AS_EVENT,
                        &(struct stdio_request){.op = STDIO_CLOSE, .stream = fd},
                        sizeof(struct stdio_request));
        }
    }
    standard->fd = -1;
}

static void stdio_release(struct file *file)
{
    struct standard *standard = standard_of(file);
    bool closable =
        standard->is_stream && !standard->adopted && !(standard->host_fds >> STDERR_FILENO);
    if (!--standard->open_files && closable) {
        standard->closing.fire = close_on_host;
        timer_arm(&standard->closing, time_now() + CLOSING_DELAY);
    }
}

static const struct file_ops stream_ops = {
    .read = stream_read,
    .write = stream_write,
    .poll = stream_poll,
    .ioctl = stdio_ioctl,
    .release = stdio_release,
};

bool is_stdio_stream(const struct file *file)
{
    return file->ops == &stream_ops;
}

static long seekable_read(struct file *file, struct io *to, off_t *pos)
{
    return host_file_read(standard_of(file)->fd, to, pos, to->left);
}

static long seekable_write(struct file *file, struct io *from, off_t *pos)
{
    const struct standard *standard = standard_of(file);
    if (file->flags & ~standard->flags & O_APPEND)
        lseek(standard->fd, 0, SEEK_END);
    return output_write(stream_of(file), from, pos);
}

static off_t seekable_seek(struct file *file, off_t pos, off_t offset, int whence)
{
    struct inode *inode = file_inode(file);
    if (file->pos_on_host) {
        pos = lseek(standard_of(file)->fd, offset, whence);
        return pos < 0 ? -errno : pos;
    }
    inode->ops->refresh(inode);
    if (whence != SEEK_DATA && whence != SEEK_HOLE)
        return seek_position(pos, offset, whence, inode->size);
    return offset < 0 || offset >= inode->size ? -ENXIO
           : whence == SEEK_HOLE               ? inode->size
                                               : offset;
}

/* Only a regular file's descriptor that cannot write may be lent to a guest. */
static int seekable_backing(struct file *file, bool shared_write, struct backing *out)
{
    const struct standard *standard = standard_of(file);
    if (!standard->is_regular || (standard->flags & O_ACCMODE) != O_RDONLY)
        return -ENODEV;
    *out = (struct backing){
        .fd = standard->fd,
        .id = UINT64_MAX - (uint64_t)standard->fd,
        .on_host = true,
    };
    return 0;
}

static const struct file_ops seekable_ops = {
    .read = seekable_read,
    .write = seekable_write,
    .seek = seekable_seek,
    .ioctl = stdio_ioctl,
    .backing = seekable_backing,
    .release = stdio_release,
};

static int open_standard(struct dentry *dentry, int flags, bool own_position, struct file **out)
{
    struct standard *standard = container_of(dentry_inode(dentry), struct standard, inode);
    if (file_new(sizeof **out, standard->is_stream ? &stream_ops : &seekable_ops, dentry, flags,
                 out))
        return -ENOMEM;
    (*out)->queue = standard->is_stream ? &standard->queue : NULL;
    (*out)->pos_on_host = !own_position;
    standard->open_files++;
    return 0;
}

/*
 * Reopening grants no access that the caller did not. Unlike Linux, `> /dev/stdout` neither
 * truncates nor rewinds a file: the guest's output follows what the caller has put there.
 * A file that is reopened for reading does get a position of its own.
 */
static int reopen(struct dentry *dentry, int flags, struct file **out)
{
    const struct standard *standard = container_of(dentry_inode(dentry), struct standard, inode);
    int mode = flags & O_ACCMODE, granted = standard->flags & O_ACCMODE;
    if (S_ISCHR(standard->inode.mode) && !standard->is_stream)
        return device_open(dentry, flags, out);
    if (standard->fd < 0)
        return -ENXIO;
    if (mode != granted && granted != O_RDWR)
        return -EACCES;
    return open_standard(dentry, flags, mode == O_RDONLY, out);
}

static void standard_refresh(struct inode *inode)
{
    struct stat status;
    if (fstat(container_of(inode, struct standard, inode)->fd, &status))
        return;
    inode->nlink = status.st_nlink;
    inode->size = status.st_size;
    inode->blocks = status.st_blocks;
    inode->atime = status.st_atim;
    inode->mtime = status.st_mtim;
    inode->ctime = status.st_ctim;
}

/* Only an adopted pipe loses its last reference. */
static void standard_release(struct inode *inode)
{
    struct standard *standard = container_of(inode, struct standard, inode);
    wait_queue_close(&standard->queue);
    host_stream_release(&standard->stream);
    close(standard->fd);
}

static const struct inode_ops standard_ops = {
    .open = reopen,
    .refresh = standard_refresh,
    .release = standard_release,
};

/* Two descriptors for one pipe must queue their output in one place, to keep its order. */
static struct standard *find_same_stream(const struct stat *status, int flags)
{
    for (struct standard *other = standards; other < standards + STREAM_COUNT; other++)
        if (other->is_stream && other->host_dev == status->st_dev &&
            other->inode.ino == status->st_ino && !((other->flags ^ flags) & O_ACCMODE))
            return other;
    return NULL;
}

static struct standard *describe(struct standard *standard, int fd, const struct stat *status,
                                 int flags)
{
    static struct filesystem filesystem = {.type = "pipefs", .magic = PIPEFS_MAGIC};
    mode_t mode = status->st_mode;

    standard->fd = fd;
    standard->flags = flags;
    standard->host_dev = status->st_dev;
    standard->is_regular = S_ISREG(mode);
    standard->is_stream =
        S_ISFIFO(mode) || S_ISSOCK(mode) || (S_ISCHR(mode) && !memory_device_path(status->st_rdev));
    /* A directory or a disk is only bytes to the guest, and leads nowhere. */
    if (!standard->is_stream && !S_ISCHR(mode))
        mode = S_IFREG | (mode & ALLPERMS);
    inode_init(&standard->inode, &standard_ops, &filesystem, mode);
    standard->inode.ino = status->st_ino;
    standard->inode.rdev = status->st_rdev;
    standard->inode.size = status->st_size; /* the rest comes with each refresh */
    host_stream_init(&standard->stream, fd,
                     S_ISSOCK(mode)        ? HOST_SOCKET
                     : standard->is_stream ? HOST_SHARED
                                           : HOST_FILE,
                     &standard->queue);
    return standard;
}

/* As /proc/self/fd shows it. A file's path on the host would lead nowhere, or somewhere else. */
static struct dentry *name_standard(struct standard *standard)
{
    static const char *const names[] = {"stdin", "stdout", "stderr"};
    struct inode *inode = &standard->inode;
    const char *device = S_ISCHR(inode->mode) ? memory_device_path(inode->rdev) : NULL;
    const char *label = S_ISFIFO(inode->mode) ? "pipe" : S_ISSOCK(inode->mode) ? "socket" : NULL;
    struct dentry *dentry = dentry_unlinked(device ? device + 1 : label ?: names[standard->fd], inode);
    if (dentry) {
        dentry->anonymous = label;
        dentry->deleted = !label && !device;
    }
    return dentry;
}

static int wrap(int fd, const struct stat *status, struct file **out)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0)
        return -errno;
    if ((flags & O_PATH) && S_ISCHR(status->st_mode) && console_open(out) == 0)
        return 0;
    struct standard *standard = find_same_stream(status, flags);
    if (!standard)
        standard = describe(&standards[fd], fd, status, flags);
    standard->host_fds |= 1u << fd;
    AUTO_DENTRY struct dentry *dentry = name_standard(standard);
    return dentry ? open_standard(dentry, flags & ~O_ASYNC, false, out) : -ENOMEM;
}

/* Only a pipe that the warden may not reopen is worth the time that a ring takes to make. */
void stdio_prepare(void)
{
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        struct stat status;
        if (fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) &&
            faccessat(fd, "", fd == STDIN_FILENO ? R_OK : W_OK, AT_EMPTY_PATH | AT_EACCESS)) {
            uring_init();
            return;
        }
    }
}

int stdio_open(struct file *files[3])
{
    int err = 0;
    for (int fd = 0; !err && fd < STREAM_COUNT; fd++) {
        struct stat status;
        files[fd] = NULL;
        err = fstat(fd, &status) ? 0 : wrap(fd, &status, &files[fd]);
    }
    return err;
}

int stdio_adopt_pipe(int fd, struct file **out)
{
    struct stat status;
    struct standard *standard = fstat(fd, &status) ? NULL : heap_new(struct standard);
    if (!standard) {
        close(fd);
        return -ENOMEM;
    }
    describe(standard, fd, &status, fcntl(fd, F_GETFL) & O_ACCMODE);
    standard->is_settled = standard->adopted = true;
    standard->stream.kind = HOST_NONBLOCKING;

    AUTO_DENTRY struct dentry *dentry = name_standard(standard);
    int err = dentry ? open_standard(dentry, standard->flags, false, out) : -ENOMEM;
    inode_put(&standard->inode);
    return err;
}

void stdio_hold_output(bool held)
{
    output_held = held;
    for (int fd = 0; fd < STREAM_COUNT; fd++)
        wait_wake(&standards[fd].queue, WRITABLE);
    console_wake_output();
}

void stdio_flush(void)
{
    stdio_hold_output(false);
    for (int fd = 0; fd < STREAM_COUNT; fd++)
        host_stream_flush(&standards[fd].stream);
    console_flush();
}
