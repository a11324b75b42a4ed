#include "vfs/stream/host_io.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "vfs/core/ready.h"
#include "vfs/stream/transfer.h"
#include "vfs/stream/uring.h"

#define ALL_EVENTS (READABLE | WRITABLE | POLLRDHUP)

/* Between the guest's memory and the host. The lock protects it. */
static char bounce[TRANSFER_BYTES];

static void host_ready(struct watch *watch, unsigned events)
{
    struct host_stream *stream = container_of(watch, struct host_stream, watch);
    if (list_empty(&stream->queue->waiters))
        watch_stop(watch);
    else
        wait_wake(stream->queue, events);
}

/* The watch lasts until it fires with nobody waiting, so a stream that never stalls has none. */
static int watch_host(struct host_stream *stream)
{
    return stream->watch.events ? 0 : watch_set(&stream->watch, ALL_EVENTS | EPOLLET);
}

/* Passes on the result of a transfer. If that must wait, the host is watched. */
static long watch_if_stalled(struct host_stream *stream, long count)
{
    return count == -EAGAIN && watch_host(stream) ? -ENOMEM : count;
}

void host_stream_init(struct host_stream *stream, int fd, enum host_kind kind,
                      struct wait_queue *queue)
{
    *stream = (struct host_stream){
        .watch = {.fd = fd, .ready = host_ready},
        .kind = kind,
        .queue = queue,
        .unread.capacity = sizeof bounce,
    };
}

void host_stream_release(struct host_stream *stream)
{
    watch_stop(&stream->watch);
    ring_release(&stream->unread);
}

static unsigned host_events(const struct host_stream *stream)
{
    struct pollfd entry = {.fd = stream->watch.fd, .events = ALL_EVENTS};
    return ppoll(&entry, 1, &(struct timespec){0}, NULL) > 0 ? (unsigned short)entry.revents : 0;
}

static long socket_transfer(int fd, const void *bytes, size_t len, bool writing, int flags)
{
    struct iovec vector = {(void *)bytes, len};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    long count = writing ? sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL)
                         : recvmsg(fd, &message, MSG_DONTWAIT | flags);
    return count < 0 ? -errno : count;
}

static long plain_transfer(int fd, size_t len, bool writing, off_t *pos)
{
    long count;
    if (pos)
        count = writing ? pwrite(fd, bounce, len, *pos) : pread(fd, bounce, len, *pos);
    else
        count = writing ? write(fd, bounce, len) : read(fd, bounce, len);
    if (count < 0)
        return -errno;
    if (pos)
        *pos += count;
    return count;
}

/* Returns the count as soon as the thread has the bytes. An error comes with the next write. */
static long thread_write(struct transfer *transfer, size_t len)
{
    if (transfer->result < 0)
        return transfer->result;
    memcpy(transfer->bytes, bounce, len);
    transfer_start(transfer, len);
    return (long)len;
}

/* The thread reads only what is there already, so an abandoned call takes no later input. */
static long thread_read(struct host_stream *stream, struct transfer *transfer, size_t len)
{
    if (transfer->finished) {
        transfer->finished = false;
        memcpy(bounce, transfer->bytes, (size_t)MAX(transfer->result, 0));
        return transfer->result;
    }
    unsigned events = host_events(stream);
    if (events & (POLLIN | POLLERR))
        transfer_start(transfer, len);
    return (events & (POLLIN | BROKEN)) == POLLHUP ? 0 : -EAGAIN;
}

static long shared_transfer(struct host_stream *stream, size_t len, bool writing)
{
    if (!stream->needs_thread) {
        long count = uring_transfer(stream->watch.fd, bounce, len, writing);
        if (count != -EOPNOTSUPP)
            return count;
        stream->needs_thread = true;
    }
    struct transfer **transfer = writing ? &stream->writing : &stream->reading;
    if (!*transfer)
        *transfer = transfer_new(stream->watch.fd, writing, stream->queue);
    if (!*transfer)
        return -ENOMEM;
    return writing ? thread_write(*transfer, len) : thread_read(stream, *transfer, len);
}

/* Moves bytes between the host and `bounce`. */
static long host_transfer(struct host_stream *stream, size_t len, bool writing)
{
    long count;
    if (stream->kind == HOST_SOCKET)
        count = socket_transfer(stream->watch.fd, bounce, len, writing, 0);
    else if (stream->kind == HOST_NONBLOCKING)
        count = plain_transfer(stream->watch.fd, len, writing, NULL);
    else
        count = shared_transfer(stream, len, writing);
    return watch_if_stalled(stream, count);
}

static bool is_busy(const struct transfer *transfer)
{
    return transfer && transfer->busy;
}

bool host_stream_busy(const struct host_stream *stream)
{
    return is_busy(stream->reading) || is_busy(stream->writing);
}

/* Queues what the guest has only peeked at, or could not take. */
static int keep_unread(struct host_stream *stream, size_t start, size_t end)
{
    struct io rest = io_local(bounce + start, end - start);
    return start < end && ring_write(&stream->unread, &rest, rest.left) < 0 ? -ENOMEM : 0;
}

long host_stream_read(struct host_stream *stream, struct io *to, int flags)
{
    bool peek = flags & MSG_PEEK;
    size_t len = MIN(to->left, sizeof bounce);
    if (!len)
        return 0;
    if (ring_used(&stream->unread))
        return peek ? ring_peek(&stream->unread, to, 0, len) : ring_read(&stream->unread, to, len);
    if (is_busy(stream->reading))
        return -EAGAIN;
    if (peek && stream->kind == HOST_SOCKET) {
        long count = socket_transfer(stream->watch.fd, bounce, len, false, MSG_PEEK);
        return count > 0 ? io_put(to, bounce, (size_t)count) : watch_if_stalled(stream, count);
    }

    long count = host_transfer(stream, len, false);
    if (count <= 0)
        return count;
    long delivered = io_put(to, bounce, (size_t)count);
    int err = keep_unread(stream, peek ? 0 : (size_t)MAX(delivered, 0), (size_t)count);
    return err ? err : delivered;
}

long host_socket_fill(struct host_stream *stream, struct ring *ring, size_t len)
{
    struct iovec parts[2];
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    if (ring_reserve(ring, len, parts))
        return -ENOMEM;
    long count = recvmsg(stream->watch.fd, &message, MSG_DONTWAIT);
    count = count < 0 ? -errno : count;
    ring_commit(ring, MAX(count, 0));
    return watch_if_stalled(stream, count);
}

void host_stream_consume(struct host_stream *stream, size_t len)
{
    if (ring_used(&stream->unread))
        ring_consume(&stream->unread, len);
    else
        socket_transfer(stream->watch.fd, bounce, len, false, 0);
}

static long write_chunks(struct host_stream *stream, struct io *from, off_t *pos)
{
    size_t start = from->done, total = 0;
    long count = sizeof bounce;
    while (from->left && count == sizeof bounce) {
        count = is_busy(stream->writing) ? -EAGAIN : io_get(from, bounce, sizeof bounce);
        if (count > 0)
            count = stream->kind == HOST_FILE ? plain_transfer(stream->watch.fd, count, true, pos)
                                              : host_transfer(stream, count, true);
        total += MAX(count, 0);
        io_seek(from, start + total);
    }
    return total || count >= 0 ? (long)total : count;
}

long host_stream_write(struct host_stream *stream, struct io *from, off_t *pos)
{
    const void *bytes = stream->kind == HOST_SOCKET && from->left ? io_mirrored(from) : NULL;
    if (!bytes)
        return write_chunks(stream, from, pos);
    long count = socket_transfer(stream->watch.fd, bytes, from->left, true, 0);
    io_seek(from, from->done + (size_t)MAX(count, 0));
    return watch_if_stalled(stream, count);
}

long host_file_read(int fd, struct io *to, off_t *pos, size_t len)
{
    long total = 0, delivered = sizeof bounce;
    for (; (size_t)total < len && delivered == sizeof bounce; total += MAX(delivered, 0)) {
        long count = plain_transfer(fd, MIN(len - total, sizeof bounce), false, pos);
        delivered = count > 0 ? io_put(to, bounce, (size_t)count) : count;
        long excess = MAX(count, 0) - MAX(delivered, 0);
        if (pos)
            *pos -= excess;
        else if (excess)
            lseek(fd, -excess, SEEK_CUR);
    }
    return total ?: MIN(delivered, 0);
}

unsigned host_stream_poll(struct host_stream *stream)
{
    /* A device that the host cannot watch is always ready. */
    unsigned events = watch_host(stream) == -ENOMEM ? POLLERR : host_events(stream);
    if (is_busy(stream->writing))
        events &= ~WRITABLE;
    if (is_busy(stream->reading))
        events &= ~(READABLE | POLLHUP);
    if (ring_used(&stream->unread) || (stream->reading && stream->reading->finished))
        events |= READABLE;
    return events;
}

size_t host_stream_available(struct host_stream *stream)
{
    long waiting = 0;
    if (stream->kind == HOST_SOCKET && (host_events(stream) & (POLLIN | POLLERR)) == POLLIN)
        waiting = socket_transfer(stream->watch.fd, bounce, sizeof bounce, false, MSG_PEEK);
    else if (stream->reading && stream->reading->finished)
        waiting = stream->reading->result;
    return ring_used(&stream->unread) + (size_t)MAX(waiting, 0);
}

size_t host_stream_read_ahead(struct host_stream *stream)
{
    long count = ring_used(&stream->unread) ? 0 : host_transfer(stream, sizeof bounce, false);
    if (count > 0)
        keep_unread(stream, 0, (size_t)count);
    return ring_used(&stream->unread);
}

void host_stream_flush(struct host_stream *stream)
{
    if (stream->writing)
        transfer_await(stream->writing);
    if (stream->kind == HOST_SHARED)
        stream->kind = HOST_NONBLOCKING; /* a plain write may sleep from now on */
}

void host_stream_await_room(struct host_stream *stream)
{
    ppoll(&(struct pollfd){.fd = stream->watch.fd, .events = POLLOUT}, 1, NULL, NULL);
}
