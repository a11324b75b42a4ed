#include "vfs/core/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/call.h"
#include "base/heap.h"
#include "vfs/core/lease.h"
#include "vfs/core/mount.h"

int file_new(size_t size, const struct file_ops *ops, struct dentry *dentry, int flags,
             struct file **out)
{
    if (!(*out = heap_alloc(size)))
        return -ENOMEM;
    **out = (struct file){.ops = ops,
                          .refs = 1,
                          .flags = flags,
                          .dentry = dentry_get(dentry),
                          .mount = &internal_mount};
    return 0;
}

struct close_hook *file_find_hook(const struct file *file, void (*closed)(struct close_hook *))
{
    list_for_each(hook, &file->close_hooks, struct close_hook, link)
        if (hook->closed == closed)
            return hook;
    return NULL;
}

struct file *file_get(struct file *file)
{
    file->refs++;
    return file;
}

static void destroy(struct file *file)
{
    struct close_hook *hook;
    while ((hook = list_first(&file->close_hooks, struct close_hook, link))) {
        list_remove(&hook->link);
        hook->closed(hook);
    }
    if (file->ops->release)
        file->ops->release(file);
    if (file->owns_queue)
        wait_queue_close(file->queue);
    if (file->lease)
        lease_release(file);
    dentry_put(file->dentry);
    heap_free(file);
}

void file_put(struct file *file)
{
    /* A socket's queue may hold a socket whose queue holds another, to any depth: no recursion. */
    static struct list closing;
    static bool busy;

    if (!file || --file->refs)
        return;
    list_append(&closing, &file->closing_link);
    if (busy)
        return;
    busy = true;
    while ((file = list_first(&closing, struct file, closing_link))) {
        list_remove(&file->closing_link);
        destroy(file);
    }
    busy = false;
}

struct inode *file_inode(const struct file *file)
{
    return dentry_inode(file->dentry);
}

bool file_readable(const struct file *file)
{
    int mode = file->flags & (O_ACCMODE | O_PATH);
    return mode == O_RDONLY || mode == O_RDWR;
}

bool file_writable(const struct file *file)
{
    int mode = file->flags & (O_ACCMODE | O_PATH);
    return mode == O_WRONLY || mode == O_RDWR;
}

/* A guest may have moved it under a lease, so it is taken back first. */
off_t file_pos(struct file *file)
{
    int64_t lent = file->lease ? SWAP_SHARED(file->lease->shared->position, POSITION_RECALLED) : -1;
    if (lent >= 0)
        file->pos = lent;
    return file->pos;
}

void file_set_pos(struct file *file, off_t pos)
{
    file_pos(file); /* takes it back */
    file->pos = pos;
}

static long transfer(struct file *file, long (*op)(struct file *, struct io *, off_t *),
                     struct io *io, off_t *pos)
{
    if (!op)
        return S_ISDIR(file_inode(file)->mode) ? -EISDIR : -EINVAL;
    if (!pos && file->pos_on_host)
        return op(file, io, NULL);
    off_t at = pos ? *pos : file_pos(file);
    if (at < 0 || io->left > (uint64_t)(INT64_MAX - at))
        return -EINVAL;
    long count = op(file, io, &at);
    if (pos)
        *pos = at;
    else
        file_set_pos(file, at);
    return count;
}

long file_read(struct file *file, struct io *to, off_t *pos)
{
    return file_readable(file) ? transfer(file, file->ops->read, to, pos) : -EBADF;
}

long file_write(struct file *file, struct io *from, off_t *pos)
{
    return file_writable(file) ? transfer(file, file->ops->write, from, pos) : -EBADF;
}

off_t file_seek(struct file *file, off_t offset, int whence)
{
    if ((unsigned)whence > SEEK_HOLE)
        return -EINVAL;
    if (!file->ops->seek)
        return -ESPIPE;
    off_t pos = file->ops->seek(file, file_pos(file), offset, whence);
    if (pos >= 0)
        file_set_pos(file, pos);
    return pos;
}

off_t seek_position(off_t pos, off_t offset, int whence, off_t end)
{
    if (whence == SEEK_SET)
        pos = 0;
    else if (whence == SEEK_END)
        pos = end;
    else if (whence != SEEK_CUR)
        return -EINVAL;
    return __builtin_add_overflow(pos, offset, &pos) || pos < 0 ? -EINVAL : pos;
}

off_t seek_by_size(struct file *file, off_t pos, off_t offset, int whence)
{
    return seek_position(pos, offset, whence, file_inode(file)->size);
}

int file_seals(struct file *file, const unsigned *added)
{
    if (added && !file_writable(file))
        return -EPERM;
    return file->ops->seals ? file->ops->seals(file, added) : -EINVAL;
}

unsigned file_poll(struct file *file)
{
    return file->ops->poll ? file->ops->poll(file) : POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM;
}

int file_backing(struct file *file, bool shared_write, struct backing *out)
{
    return file->ops->backing ? file->ops->backing(file, shared_write, out) : -ENODEV;
}

int file_wait(struct file *file, unsigned events)
{
    if ((file->flags & O_ASYNC) && (events & POLLOUT))
        file->awaits_room = true;
    if ((file->flags & O_NONBLOCK) || !file->queue)
        return -EAGAIN;
    nanos timeout = file->ops->timeout ? file->ops->timeout(file, events & POLLOUT) : NEVER;
    if (call_timed_out(timeout))
        return -EAGAIN;
    int result = call_wait(file->queue, events | POLLHUP | POLLERR | POLLRDHUP);
    /* A restart would begin the timeout again, so Linux never restarts such a call. */
    return result == -EWAIT && timeout != NEVER ? -EWAIT_NO_RESTART : result;
}
