#include "netstack-shim/core/packet.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/time.h>

#include "base/heap.h"
#include "netstack-shim/core/control.h"

/* About what Linux counts for an empty datagram, so that buffers hold as many. */
#define PACKET_OVERHEAD 768

static size_t cost(const struct packet *packet)
{
    return PACKET_OVERHEAD + packet->len;
}

int packet_new(struct io *from, size_t len, struct packet **out)
{
    AUTO_FREE struct packet *packet = heap_alloc(sizeof *packet + len);
    if (!packet)
        return -ENOBUFS;
    if (len && io_get(from, packet->data, len) != (long)len)
        return -EFAULT;
    packet->len = len;
    *out = TAKE(packet);
    return 0;
}

void packet_free(struct packet *packet)
{
    if (packet && packet->destructor)
        packet->destructor(packet);
    heap_free(packet);
}

void packet_deliver(struct socket *receiver, struct packet *packet, struct socket *sender)
{
    packet->arrived = time_real();
    list_append(&receiver->packets, &packet->link);
    receiver->packet_count++;
    receiver->packet_cost += cost(packet);
    if (sender) {
        packet->sender = sender;
        list_append(&sender->sent, &packet->sent_link);
        sender->sent_cost += cost(packet);
    }
    wait_wake(&receiver->changed, READABLE);
}

void packet_offer(struct socket *receiver, struct packet *packet)
{
    if (receiver->packet_cost > (size_t)option(receiver, SO_RCVBUF))
        packet_free(packet);
    else
        packet_deliver(receiver, packet, NULL);
}

struct packet *packet_first(const struct socket *socket)
{
    return list_first(&socket->packets, struct packet, link);
}

void packet_drop(struct socket *receiver, struct packet *packet)
{
    list_remove(&packet->link);
    receiver->packet_count--;
    receiver->packet_cost -= cost(packet);
    if (packet->sender) {
        list_remove(&packet->sent_link);
        packet->sender->sent_cost -= cost(packet);
        wait_wake(&packet->sender->changed, WRITABLE);
    }
    packet_free(packet);
}

static void put_timestamp(struct socket *socket, nanos arrived, struct message *message)
{
    struct timespec fine = nanos_to_timespec(arrived);
    struct timeval coarse = {fine.tv_sec, fine.tv_nsec / MICROSECOND};

    if (option(socket, SO_TIMESTAMPNS))
        control_put(message, SOL_SOCKET, SCM_TIMESTAMPNS, &fine, sizeof fine);
    else if (option(socket, SO_TIMESTAMP))
        control_put(message, SOL_SOCKET, SCM_TIMESTAMP, &coarse, sizeof coarse);
    else
        socket->last_arrival = arrived;
}

static bool at_end(const struct socket *socket, const struct message *message)
{
    bool would_wait = !(message->flags & MSG_DONTWAIT) && !(socket->file.flags & O_NONBLOCK);
    return (socket->shut & SHUT_RECEIVE) && (would_wait || socket->type == SOCK_SEQPACKET);
}

long packet_receive(struct socket *socket, struct message *message,
                    void (*describe)(struct socket *socket, struct packet *packet,
                                     struct message *message))
{
    struct packet *packet = packet_first(socket);
    if (socket->error)
        return socket_take_error(socket);
    if (!packet)
        return at_end(socket, message) ? 0 : -EAGAIN;

    size_t len = MIN(packet->len, message->data->left);
    long result = (long)(message->flags & MSG_TRUNC ? packet->len : len);
    if (len && io_put(message->data, packet->data, len) != (long)len) {
        result = -EFAULT;
    } else {
        if (len < packet->len)
            message->result_flags |= MSG_TRUNC;
        if (message->address)
            *message->address = packet->from;
        put_timestamp(socket, packet->arrived, message);
        if (describe)
            describe(socket, packet, message);
    }
    if (!(message->flags & MSG_PEEK))
        packet_drop(socket, packet);
    return result;
}

unsigned packets_poll(struct socket *socket)
{
    return socket_poll_state(socket) | (socket->packet_count ? READABLE : 0) | WRITABLE;
}

void packets_clear(struct socket *receiver)
{
    while (receiver->packet_count)
        packet_drop(receiver, packet_first(receiver));
}

void packets_disown(struct socket *sender)
{
    list_for_each(packet, &sender->sent, struct packet, sent_link) {
        list_remove(&packet->sent_link);
        packet->sender = NULL;
    }
}
