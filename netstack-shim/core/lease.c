#include "netstack-shim/core/lease.h"

#include <fcntl.h>

static bool is_plain(const struct socket *socket)
{
    return socket && socket->type == SOCK_STREAM && socket->state == SOCKET_CONNECTED &&
           socket->peer && !socket->shut && !socket->error && !socket->packet_count &&
           socket->urgent.state == URGENT_NONE && !list_linked(&socket->backlog_link) &&
           !option(socket, SO_PASSCRED) && option(socket, SO_RCVLOWAT) <= 1;
}

/* A wait in the stub has no time limit. */
static bool waits_plainly(const struct socket *socket, nanos timeout)
{
    return timeout == NEVER || (socket->file.flags & O_NONBLOCK);
}

static uint64_t ring_terms(struct ring *ring)
{
    struct socket *reader = container_of(ring, struct socket, bytes);
    struct socket *writer = reader->peer;
    if (reader->peer_is_outside)
        return reader->shut || option(reader, SO_RCVLOWAT) > 1 ? 0 : RING_READS | RING_PARTIAL;
    if (!is_plain(reader) || !is_plain(writer))
        return 0;

    bool room_awaited =
        writer->ops->has_window ? writer->starved : wait_queue_wants(&writer->changed, WRITABLE);
    uint64_t terms = 0;
    if (!room_awaited && waits_plainly(reader, reader->options.receive_timeout))
        terms |= RING_READS;
    if (!wait_queue_wants(&reader->changed, READABLE) &&
        waits_plainly(writer, writer->options.send_timeout))
        terms |= RING_WRITES;
    return terms;
}

static struct ring_name input_ring(struct socket *socket)
{
    return is_plain(socket) ? ring_share(&socket->bytes, ring_terms) : (struct ring_name){0};
}

void socket_lease(struct file *file, off_t reached)
{
    struct socket *socket = socket_from_file(file);
    if (is_plain(socket))
        lease_grant_rings(file, input_ring(socket), input_ring(socket->peer), LEASE_SOCKET);
    else if (socket->peer_is_outside && ring_used(&socket->bytes))
        lease_grant_rings(file, ring_share(&socket->bytes, ring_terms), (struct ring_name){0},
                          LEASE_SOCKET);
}

void socket_recall(struct socket *socket)
{
    ring_recall(&socket->bytes);
    if (socket->peer)
        ring_recall(&socket->peer->bytes);
}
