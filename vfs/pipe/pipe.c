/*
 * A pipe is a ring, and the counts of who has it open. It hangs from its inode for as long as
 * anyone does, which is how a FIFO, or /proc/self/fd/N, leads to it again.
 */
#include "vfs/pipe/pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/call.h"
#include "base/heap.h"
#include "vfs/core/caller.h"
#include "vfs/core/lease.h"
#include "vfs/core/ready.h"
#include "vfs/core/special.h"
#include "vfs/io/ring.h"

#define DEFAULT_CAPACITY (64 * KIB)

/* The bounds of one O_DIRECT write. */
struct packet {
    struct list link;
    size_t gap; /* plain bytes between it and the packet before, or the front of the ring */
    size_t len;
};

struct side {
    unsigned open;   /* files that are open now */
    uint64_t opened; /* files that have ever been */
};

struct pipe {
    struct ring ring;
    struct wait_queue queue;
    struct side readers, writers;
    bool named;
    struct list packets;
    size_t packet_count;
    size_t packets_end; /* where in the ring the last packet ends */
};

struct pipe_file {
    struct file file;
    /* If the other side was absent at open, it is not gone before its `opened` has reached this. */
    uint64_t awaited;
};

static struct pipe *pipe_of(const struct file *file)
{
    return container_of(file->queue, struct pipe, queue);
}

/* A packet takes a whole page of the capacity, as on Linux. */
static size_t free_space(struct pipe *pipe)
{
    return pipe->packet_count < pipe->ring.capacity / PAGE_BYTES ? ring_space(&pipe->ring) : 0;
}

static struct packet *first_packet(struct pipe *pipe)
{
    return list_first(&pipe->packets, struct packet, link);
}

static void forget_packets(struct pipe *pipe, size_t consumed)
{
    pipe->packets_end -= MIN(consumed, pipe->packets_end);
    list_for_each(packet, &pipe->packets, struct packet, link) {
        size_t plain = MIN(consumed, packet->gap);
        packet->gap -= plain;
        consumed -= plain;
        if (consumed < packet->len) {
            packet->len -= consumed;
            return;
        }
        consumed -= packet->len;
        list_remove(&packet->link);
        heap_free(packet);
        pipe->packet_count--;
    }
}

long pipe_peek(struct file *file, struct io *to)
{
    struct pipe *pipe = pipe_of(file);
    if (!to->left)
        return 0;
    if (!ring_used(&pipe->ring))
        return pipe->writers.open ? -EAGAIN : 0;
    const struct packet *packet = first_packet(pipe);
    return ring_peek(&pipe->ring, to, 0, packet ? packet->gap + packet->len : to->left);
}

void pipe_consume(struct file *file, size_t len)
{
    struct pipe *pipe = pipe_of(file);
    ring_consume(&pipe->ring, len);
    forget_packets(pipe, len);
    if (free_space(pipe) >= PIPE_BUF)
        wait_wake(&pipe->queue, WRITABLE);
}

static long pipe_read(struct file *file, struct io *to, off_t *pos)
{
    long count = pipe_peek(file, to);
    if (count <= 0)
        return count;
    const struct packet *packet = first_packet(pipe_of(file));
    bool in_packet = packet && (size_t)count > packet->gap;
    pipe_consume(file, in_packet ? packet->gap + packet->len : (size_t)count);
    return count;
}

long pipe_room(struct file *file)
{
    struct pipe *pipe = pipe_of(file);
    if (!pipe->readers.open) {
        process_hooks.signal_caller(SIGPIPE);
        return -EPIPE;
    }
    size_t space = free_space(pipe);
    if (space < PIPE_BUF)
        return -EAGAIN;
    return (long)(file->flags & O_DIRECT ? PIPE_BUF : space);
}

static long write_packets(struct pipe *pipe, struct io *from)
{
    long total = 0;
    while (from->left) {
        size_t len = MIN(from->left, PIPE_BUF), start = ring_used(&pipe->ring);
        if (free_space(pipe) < len)
            return total ?: -EAGAIN;
        AUTO_FREE struct packet *packet = heap_new(struct packet);
        long count = packet ? ring_write(&pipe->ring, from, len) : -ENOMEM;
        if (count <= 0)
            return total ?: count;
        packet->gap = start - pipe->packets_end;
        packet->len = (size_t)count;
        pipe->packets_end = start + packet->len;
        pipe->packet_count++;
        list_append(&pipe->packets, &TAKE(packet)->link);
        total += count;
    }
    return total;
}

static long write_bytes(struct pipe *pipe, struct io *from)
{
    size_t space = free_space(pipe);
    bool atomic = from->done + from->left <= PIPE_BUF;
    if (!space || (atomic && space < from->left))
        return -EAGAIN;
    return ring_write(&pipe->ring, from, space);
}

static long pipe_write(struct file *file, struct io *from, off_t *pos)
{
    struct pipe *pipe = pipe_of(file);
    if (!from->left)
        return 0;
    if (!pipe->readers.open)
        return pipe_room(file);
    long count = file->flags & O_DIRECT ? write_packets(pipe, from) : write_bytes(pipe, from);
    if (count <= 0)
        return count;
    if (pipe->named) {
        struct inode *inode = file_inode(file);
        inode->mtime = inode->ctime = nanos_to_timespec(time_real());
    }
    wait_wake(&pipe->queue, READABLE);
    return count;
}

static const struct side *other_side(const struct file *file)
{
    return file_readable(file) ? &pipe_of(file)->writers : &pipe_of(file)->readers;
}

static bool awaits_other_side(const struct file *file)
{
    return other_side(file)->opened < container_of(file, struct pipe_file, file)->awaited;
}

static unsigned pipe_poll(struct file *file)
{
    struct pipe *pipe = pipe_of(file);
    unsigned events = 0;
    if (file_readable(file)) {
        if (ring_used(&pipe->ring))
            events |= READABLE;
        if (!pipe->writers.open && !awaits_other_side(file))
            events |= POLLHUP;
    }
    if (file_writable(file)) {
        if (free_space(pipe) >= PIPE_BUF)
            events |= WRITABLE;
        if (!pipe->readers.open)
            events |= POLLERR;
    }
    return events;
}

static long pipe_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    return request == FIONREAD ? copy_out_int(arg, (int)ring_used(&pipe_of(file)->ring)) : -ENOTTY;
}

static void pipe_release(struct file *file)
{
    struct pipe *pipe = pipe_of(file);
    ring_recall(&pipe->ring);
    pipe->readers.open -= file_readable(file);
    pipe->writers.open -= file_writable(file);
    if (!pipe->readers.open != !pipe->writers.open)
        wait_wake(&pipe->queue, WAIT_ANY);
    if (!pipe->readers.open && !pipe->writers.open) {
        wait_queue_close(&pipe->queue);
        forget_packets(pipe, SIZE_MAX);
        ring_release(&pipe->ring);
        heap_free(TAKE(file_inode(file)->endpoint));
    }
}

static uint64_t pipe_terms(struct ring *ring)
{
    struct pipe *pipe = container_of(ring, struct pipe, ring);
    if (!pipe->readers.open || !pipe->writers.open || pipe->packet_count)
        return 0;
    return (wait_queue_wants(&pipe->queue, WRITABLE) ? 0 : RING_READS) |
           (wait_queue_wants(&pipe->queue, READABLE) ? 0 : RING_WRITES);
}

/* A FIFO's times change as it is used, which the guest cannot do for itself. */
static struct ring_name pipe_ring(struct file *file, bool permitted)
{
    struct pipe *pipe = pipe_of(file);
    return permitted && !pipe->named ? ring_share(&pipe->ring, pipe_terms) : (struct ring_name){0};
}

static void pipe_lease(struct file *file, off_t reached)
{
    lease_grant_rings(file, pipe_ring(file, file_readable(file) && pipe_of(file)->writers.open),
                      pipe_ring(file, file_writable(file) && !(file->flags & O_DIRECT)), 0);
}

static const struct file_ops pipe_ops = {
    .lease = pipe_lease,
    .read = pipe_read,
    .write = pipe_write,
    .poll = pipe_poll,
    .ioctl = pipe_ioctl,
    .release = pipe_release,
};

bool is_pipe(const struct file *file)
{
    return file->ops == &pipe_ops;
}

size_t pipe_capacity(const struct file *file)
{
    return pipe_of(file)->ring.capacity;
}

long pipe_set_capacity(struct file *file, unsigned bytes)
{
    struct pipe *pipe = pipe_of(file);
    if (bytes > 1u << 31)
        return -EINVAL;
    size_t capacity = PAGE_BYTES;
    while (capacity < bytes)
        capacity *= 2;
    if (capacity > RING_CAPACITY_MAX)
        return cred_capable(caller->cred, CAP_SYS_RESOURCE) ? -ENOMEM : -EPERM;
    if (capacity < ring_used(&pipe->ring) || capacity / PAGE_BYTES < pipe->packet_count)
        return -EBUSY;
    pipe->ring.capacity = capacity;
    wait_wake(&pipe->queue, WRITABLE);
    return (long)capacity;
}

/* Opens the inode's pipe, which is made if there is none. */
static int open_end(struct dentry *dentry, int flags, bool named, struct file **out)
{
    struct inode *inode = dentry_inode(dentry);
    AUTO_FREE struct pipe *fresh = inode->endpoint ? NULL : heap_new(struct pipe);
    struct pipe *pipe = inode->endpoint ?: fresh;
    if (!pipe || file_new(sizeof(struct pipe_file), &pipe_ops, dentry, flags, out))
        return -ENOMEM;
    if (fresh) {
        inode->endpoint = TAKE(fresh);
        pipe->ring.capacity = DEFAULT_CAPACITY;
        pipe->named = named;
    }
    struct file *file = *out;
    file->queue = &pipe->queue;
    pipe->readers.open += file_readable(file);
    pipe->readers.opened += file_readable(file);
    pipe->writers.open += file_writable(file);
    pipe->writers.opened += file_writable(file);
    if (pipe->named && !other_side(file)->open)
        container_of(file, struct pipe_file, file)->awaited = other_side(file)->opened + 1;
    return 0;
}

int pipe_create(int flags, struct file *ends[2])
{
    static struct filesystem pipefs = {.type = "pipefs", .magic = PIPEFS_MAGIC};
    AUTO_DENTRY struct dentry *dentry = dentry_anonymous(&pipefs, "pipe", S_IFIFO | 0600);
    if (!dentry || open_end(dentry, O_RDONLY | (flags & O_NONBLOCK), false, &ends[0]))
        return -ENOMEM;
    int err = open_end(dentry, O_WRONLY | flags, false, &ends[1]);
    if (err)
        file_put(TAKE(ends[0]));
    return err;
}

/* Wakes those who wait in open, and nobody else: no file ever polls this. */
#define OTHER_SIDE_OPENED POLLMSG

static void drop_half_open(void *file)
{
    file_put(file);
}

static int begin_fifo_open(struct dentry *dentry, int flags, struct file **out)
{
    const struct pipe *pipe = dentry_inode(dentry)->endpoint;
    int mode = flags & O_ACCMODE;
    if (mode == O_ACCMODE || (flags & O_DIRECT))
        return -EINVAL;
    bool unread = !pipe || (pipe->named && !pipe->readers.open);
    if (mode == O_WRONLY && (flags & O_NONBLOCK) && unread)
        return -ENXIO;
    int err = open_end(dentry, flags, true, out);
    if (!err)
        wait_wake((*out)->queue, OTHER_SIDE_OPENED);
    return err;
}

/* A call that waits here already counts as a reader or writer, so it keeps its file meanwhile. */
int fifo_open(struct dentry *dentry, int flags, struct file **out)
{
    struct call *call = current_call;
    AUTO_FILE struct file *file = NULL;
    if (call->drop_state == drop_half_open) {
        call->drop_state = NULL;
        file = TAKE(call->state);
    } else {
        int err = begin_fifo_open(dentry, flags, &file);
        if (err)
            return err;
    }
    if ((flags & O_NONBLOCK) || !awaits_other_side(file)) {
        *out = TAKE(file);
        return 0;
    }
    call->drop_state = drop_half_open;
    call->state = file_get(file);
    return call_wait(file->queue, OTHER_SIDE_OPENED);
}
