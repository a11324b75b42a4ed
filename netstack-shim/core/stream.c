#include "netstack-shim/core/stream.h"

#include <errno.h>

#include "netstack-shim/core/lease.h"
#include "vfs/core/async.h"

static bool has_window(const struct socket *socket)
{
    return socket->ops->has_window;
}

/* Unix sockets count bytes against the sender alone. TCP has a buffer at each end. */
static void size_ring(const struct socket *sender, struct socket *receiver)
{
    size_t capacity = option(sender, SO_SNDBUF);
    if (has_window(sender) && sender->options.send_buffer_chosen)
        capacity += option(receiver, SO_RCVBUF);
    else if (has_window(sender))
        capacity = RING_CAPACITY_MAX; /* Linux would grow the send buffer */
    receiver->bytes.capacity = MIN(capacity, RING_CAPACITY_MAX);
}

void stream_resize(struct socket *socket)
{
    socket_recall(socket);
    if (socket->type == SOCK_STREAM && socket->peer) {
        size_ring(socket, socket->peer);
        size_ring(socket->peer, socket);
        wait_wake(&socket->peer->changed, WRITABLE);
    }
    wait_wake(&socket->changed, WRITABLE);
}

void stream_join(struct socket *a, struct socket *b)
{
    a->peer = b;
    b->peer = a;
    a->state = b->state = SOCKET_CONNECTED;
    stream_resize(a);
}

struct socket *stream_part(struct socket *socket)
{
    socket_recall(socket);

    struct socket *peer = TAKE(socket->peer);
    if (peer)
        peer->peer = NULL;
    return peer;
}

void stream_shut(struct socket *socket, unsigned directions)
{
    socket_recall(socket);
    socket->shut |= directions;
    wait_wake(&socket->changed, WAIT_ANY);
}

uint64_t stream_end(struct socket *socket)
{
    return ring_consumed(&socket->bytes) + ring_used(&socket->bytes);
}

bool stream_at_mark(struct socket *socket)
{
    return socket->urgent.state != URGENT_NONE &&
           socket->urgent.position == ring_consumed(&socket->bytes);
}

/* The next byte is urgent, and so is not part of the ordinary data. */
static bool must_skip_urgent(struct socket *socket)
{
    return stream_at_mark(socket) && !option(socket, SO_OOBINLINE);
}

/* Linux's thresholds, which leave a woken writer room for a worthwhile write. */
static bool has_room(const struct socket *socket)
{
    if (!socket->peer)
        return true;
    struct ring *ring = &socket->peer->bytes;
    if (has_window(socket))
        return ring_space(ring) >= MAX(ring_used(ring) / 2, 1);
    return ring_used(ring) <= ring->capacity / 4;
}

static void consume(struct socket *socket, size_t len)
{
    struct socket *writer = socket->peer;

    ring_consume(&socket->bytes, len);
    if (ring_consumed(&socket->bytes) > socket->urgent.position)
        socket->urgent.state = URGENT_NONE;
    if (writer && (writer->starved || !has_window(writer)) && has_room(writer)) {
        writer->starved = false;
        wait_wake(&writer->changed, WRITABLE);
    }
}

static void mark_urgent(struct socket *receiver)
{
    if (must_skip_urgent(receiver) &&
        (has_window(receiver) || receiver->urgent.state == URGENT_READ))
        consume(receiver, 1);
    receiver->urgent = (struct urgent){URGENT_UNREAD, stream_end(receiver) - 1};
    wait_wake(&receiver->changed, POLLPRI | POLLRDBAND);
    async_signal_urgent(&receiver->file);
}

long stream_send(struct socket *socket, struct message *message)
{
    struct socket *peer = socket->peer;
    struct io *from = message->data;
    if (!from->left)
        return 0;

    long sent = ring_write(&peer->bytes, from, from->left);
    if (sent < 0)
        return sent;
    if (from->left)
        socket->starved = true;
    else if (message->flags & MSG_OOB)
        mark_urgent(peer);
    if (!sent)
        return -EAGAIN;
    wait_wake(&peer->changed, READABLE);
    return sent;
}

static long receive_urgent(struct socket *socket, struct message *message)
{
    if (socket->urgent.state != URGENT_UNREAD || option(socket, SO_OOBINLINE))
        return -EINVAL;
    if (!(message->flags & MSG_PEEK))
        socket->urgent.state = URGENT_READ;
    message->result_flags |= MSG_OOB | (message->data->left ? 0 : MSG_TRUNC);
    message->complete = true;
    return ring_peek(&socket->bytes, message->data,
                     socket->urgent.position - ring_consumed(&socket->bytes), 1);
}

/* An error waits for the next call if this one already has bytes to return. */
static long nothing_to_receive(struct socket *socket, const struct message *message)
{
    if (socket->error)
        return message->data->done ? 0 : socket_take_error(socket);
    return socket->shut & SHUT_RECEIVE ? 0 : -EAGAIN;
}

long stream_receive(struct socket *socket, struct message *message, size_t max)
{
    struct io *to = message->data;
    bool peek = message->flags & MSG_PEEK;

    if (message->flags & MSG_OOB)
        return receive_urgent(socket, message);
    if (stream_at_mark(socket) && to->done && !peek)
        return 0;
    if (must_skip_urgent(socket) && !peek)
        consume(socket, 1);

    size_t skip = peek ? to->done + must_skip_urgent(socket) : 0;
    size_t used = ring_used(&socket->bytes);
    if (used <= skip)
        return nothing_to_receive(socket, message);

    size_t len = MIN(MIN(max, to->left), used - skip);
    uint64_t start = ring_consumed(&socket->bytes) + skip;
    if (socket->urgent.state != URGENT_NONE && socket->urgent.position > start &&
        socket->urgent.position - start <= len) {
        len = socket->urgent.position - start;
        message->complete = true;
    }

    long received = (long)len;
    if (has_window(socket) && (message->flags & MSG_TRUNC))
        io_seek(to, to->done + len);
    else if (len)
        received = ring_peek(&socket->bytes, to, skip, len);
    if (received > 0 && !peek)
        consume(socket, received);
    return received;
}

unsigned stream_poll(struct socket *socket)
{
    unsigned events = socket_poll_state(socket);
    size_t wanted = 1;

    if (has_window(socket))
        wanted = MIN((size_t)option(socket, SO_RCVLOWAT), socket->bytes.capacity / 2 + 1) +
                 must_skip_urgent(socket);
    if (ring_used(&socket->bytes) >= wanted)
        events |= READABLE;
    if (socket->urgent.state == URGENT_UNREAD)
        events |= POLLPRI;
    if (has_room(socket) || (has_window(socket) && (socket->shut & SHUT_SEND)))
        events |= has_window(socket) ? POLLOUT | POLLWRNORM : WRITABLE;
    else
        socket->starved = true;
    return events;
}

long stream_queued(struct socket *socket, bool incoming)
{
    if (!incoming)
        return socket->peer && !has_window(socket) ? (long)ring_used(&socket->peer->bytes) : 0;
    if (has_window(socket) && socket->urgent.state != URGENT_NONE && !option(socket, SO_OOBINLINE))
        return (long)(socket->urgent.position - ring_consumed(&socket->bytes));
    return (long)ring_used(&socket->bytes);
}
