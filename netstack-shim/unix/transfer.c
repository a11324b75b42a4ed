/*
 * A stream's bytes are in the receiver's ring. Descriptors and credentials travel beside them in
 * *marks*: empty packets that name a stretch of the stream. A read stops at the edges of a mark
 * where Linux's would stop at those of a buffer. A datagram is a packet that carries its own.
 */
#include "netstack-shim/unix/unix.h"

#include <errno.h>
#include <linux/capability.h>

#include "base/call.h"
#include "netstack-shim/core/control.h"
#include "netstack-shim/core/packet.h"
#include "netstack-shim/core/stream.h"
#include "vfs/core/caller.h"

#define OVERFLOW_ID       65534
#define DATAGRAM_OVERHEAD 32

static int claim_creds(struct cursor data, struct ucred *out)
{
    const struct cred *cred = caller->cred;

    if (cursor_left(&data) != sizeof *out)
        return -EINVAL;
    cursor_copy(&data, out, sizeof *out);
    if (out->uid == (uid_t)-1 || out->gid == (gid_t)-1)
        return -EINVAL;

    bool own_uid = out->uid == cred->uid || out->uid == cred->euid || out->uid == cred->suid;
    bool own_gid = out->gid == cred->gid || out->gid == cred->egid || out->gid == cred->sgid;
    bool allowed = (out->pid == caller->ids->pid || cred_capable(cred, CAP_SYS_ADMIN)) &&
                   (own_uid || cred_capable(cred, CAP_SETUID)) &&
                   (own_gid || cred_capable(cred, CAP_SETGID));
    return allowed ? 0 : -EPERM;
}

static void drop_rights(struct packet *packet)
{
    rights_free(packet->rights);
}

static int attach_control(struct packet *packet, const struct message *message)
{
    struct cursor items = control_items(message);
    struct control_item item;
    int result;

    packet->destructor = drop_rights;
    while ((result = control_next(&items, &item)) > 0) {
        if (item.level != SOL_SOCKET)
            continue;
        if (item.type == SCM_RIGHTS)
            result = rights_add(&packet->rights, item.data);
        else
            result =
                item.type == SCM_CREDENTIALS ? claim_creds(item.data, &packet->creds) : -EINVAL;
        if (result)
            break;
    }
    return result;
}

/* Whoever accepts a connection may yet ask for credentials. */
static bool wants_creds(const struct socket *sender, const struct socket *receiver)
{
    return option(sender, SO_PASSCRED) || option(receiver, SO_PASSCRED) ||
           list_linked(&receiver->backlog_link);
}

static void attach_creds(struct packet *packet, struct socket *sender, struct socket *receiver)
{
    if (!packet->creds.pid && wants_creds(sender, receiver))
        packet->creds = (struct ucred){caller->ids->pid, caller->cred->uid, caller->cred->gid};
}

/* `packet` is NULL for bytes that came with nothing. */
static void describe(struct socket *socket, struct packet *packet, struct message *message)
{
    struct ucred creds = {0, OVERFLOW_ID, OVERFLOW_ID};

    if (packet && packet->creds.pid)
        creds = packet->creds;
    if (option(socket, SO_PASSCRED))
        control_put(message, SOL_SOCKET, SCM_CREDENTIALS, &creds, sizeof creds);
    if (packet && packet->rights)
        rights_receive(packet->rights, message);
}

static bool same_creds(const struct packet *a, const struct packet *b)
{
    return memcmp(&a->creds, &b->creds, sizeof a->creds) == 0;
}

/* Takes over `mark`, which is for the last `len` bytes to arrive. */
static void add_mark(struct socket *receiver, struct packet *mark, size_t len)
{
    struct packet *last = list_last(&receiver->packets, struct packet, link);

    mark->end = stream_end(receiver);
    mark->start = mark->end - len;
    if (last && last->end == mark->start && !last->rights && !mark->rights &&
        same_creds(last, mark)) {
        last->end = mark->end;
        packet_free(mark);
    } else {
        packet_deliver(receiver, mark, NULL);
    }
}

long unix_stream_send(struct socket *socket, struct message *message)
{
    struct socket *peer = socket->peer;
    AUTO_PACKET struct packet *mark = NULL;

    if (message->control.len || (peer && wants_creds(socket, peer))) {
        int error = packet_new(NULL, 0, &mark);
        if (error || (!message->data->done && (error = attach_control(mark, message))))
            return error;
    }
    if ((message->flags & MSG_OOB) && !message->data->left)
        return -EOPNOTSUPP;
    if (message->address)
        return socket->state == SOCKET_CONNECTED ? -EISCONN : -EOPNOTSUPP;
    if (socket->state != SOCKET_CONNECTED)
        return -ENOTCONN;
    if (!peer || (socket->shut & SHUT_SEND))
        return -EPIPE;

    long sent = stream_send(socket, message);
    if (sent > 0 && mark) {
        attach_creds(mark, socket, peer);
        add_mark(peer, TAKE(mark), sent);
    }
    return sent;
}

/*
 * Where a read from `start` must stop: after the first bytes that came with descriptors, and, for
 * a reader who is told of credentials, where those change. `*met` is the mark that stops it.
 */
static uint64_t read_limit(struct socket *socket, uint64_t start, struct packet **met)
{
    list_for_each(mark, &socket->packets, struct packet, link) {
        if (mark->end <= start || !(mark->rights || option(socket, SO_PASSCRED)))
            continue;
        *met = mark;
        return mark->start > start && option(socket, SO_PASSCRED) ? mark->start : mark->end;
    }
    return UINT64_MAX;
}

long unix_stream_receive(struct socket *socket, struct message *message)
{
    if (socket->state != SOCKET_CONNECTED)
        return -EINVAL;

    bool peek = message->flags & MSG_PEEK;
    uint64_t start = ring_consumed(&socket->bytes) + (peek ? message->data->done : 0);
    struct packet *mark = NULL;
    long received = stream_receive(socket, message, read_limit(socket, start, &mark) - start);
    if (received == 0 && !message->data->done)
        describe(socket, NULL, message);
    if (received <= 0 || (message->flags & MSG_OOB))
        return received;

    if (mark && mark->start >= (peek ? start + received : ring_consumed(&socket->bytes)))
        mark = NULL;
    if (message->address)
        *message->address = socket->peer ? unix_of(socket->peer)->name : unix_of(socket)->peer_name;
    describe(socket, mark, message);
    if (peek || message->control.len || (mark && mark->rights))
        message->complete = true;
    if (mark && !peek)
        rights_free(TAKE(mark->rights));
    while ((mark = packet_first(socket)) && mark->end <= ring_consumed(&socket->bytes))
        packet_drop(socket, mark);
    return received;
}

bool unix_accepts_from(const struct socket *receiver, const struct socket *sender)
{
    return receiver->state != SOCKET_CONNECTED || receiver->peer == sender;
}

static bool queue_full(const struct socket *receiver)
{
    return receiver->packet_count > NET_UNIX_DGRAM_MAX;
}

/* Between two that are connected to each other, only the send buffer sets a limit. */
static bool must_wait_for(const struct socket *receiver, const struct socket *sender)
{
    return receiver->peer != sender && queue_full(receiver);
}

void unix_wake_senders(struct socket *receiver)
{
    wait_wake(&unix_of(receiver)->room, WAIT_ANY);
    list_for_each(client, &unix_of(receiver)->clients, struct unix_socket, client_link)
        wait_wake(&client->socket.changed, WRITABLE);
}

static int find_receiver(struct socket *socket, const struct address *address, struct socket **out)
{
    if (address && socket->type == SOCK_DGRAM)
        return unix_find(address, SOCK_DGRAM, out);
    if (socket->state != SOCKET_CONNECTED)
        return -ENOTCONN;
    *out = socket->peer;
    if (*out)
        return 0;
    socket->state = SOCKET_IDLE;
    packets_clear(socket);
    return -ECONNREFUSED;
}

static int check_room(struct socket *sender, struct socket *receiver)
{
    if (!unix_accepts_from(receiver, sender))
        return -EPERM;
    if (receiver->shut & SHUT_RECEIVE)
        return -EPIPE;
    if (must_wait_for(receiver, sender))
        return call_wait(&unix_of(receiver)->room, WAIT_ANY) == -EWAIT ? -EAGAIN : -ENOMEM;
    return sender->sent_cost >= (size_t)option(sender, SO_SNDBUF) ? -EAGAIN : 0;
}

long unix_datagram_send(struct socket *socket, struct message *message)
{
    size_t len = message->data->left;
    AUTO_PACKET struct packet *packet = NULL;
    struct socket *receiver;

    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (socket->type == SOCK_SEQPACKET && socket->state != SOCKET_CONNECTED)
        return -ENOTCONN;
    int error = unix_name_for_creds(socket) ?: socket_take_error(socket);
    if (error)
        return error;
    if (socket->shut & SHUT_SEND)
        return -EPIPE;
    if (len > (size_t)option(socket, SO_SNDBUF) - DATAGRAM_OVERHEAD)
        return -EMSGSIZE;

    error = find_receiver(socket, message->address, &receiver);
    error = error ?: check_room(socket, receiver);
    error = error ?: packet_new(message->data, len, &packet);
    error = error ?: attach_control(packet, message);
    if (error)
        return error;

    attach_creds(packet, socket, receiver);
    packet->from = unix_of(socket)->name;
    packet_deliver(receiver, TAKE(packet), socket);
    return (long)len;
}

long unix_datagram_receive(struct socket *socket, struct message *message)
{
    if (socket->type == SOCK_SEQPACKET && socket->state != SOCKET_CONNECTED)
        return -ENOTCONN;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (queue_full(socket))
        unix_wake_senders(socket);
    return packet_receive(socket, message, describe);
}

unsigned unix_datagram_poll(struct socket *socket)
{
    unsigned events = packets_poll(socket);

    if (socket->type == SOCK_SEQPACKET && socket->state == SOCKET_IDLE)
        events |= POLLHUP;
    if (socket->sent_cost > (size_t)option(socket, SO_SNDBUF) / 4 ||
        (socket->peer && must_wait_for(socket->peer, socket)))
        events &= ~WRITABLE;
    return events;
}

long unix_datagram_queued(struct socket *socket, bool incoming)
{
    size_t total = 0;

    if (!incoming)
        return (long)socket->sent_cost;
    list_for_each(packet, &socket->packets, struct packet, link) {
        total += packet->len;
        if (socket->type == SOCK_DGRAM)
            break;
    }
    return (long)total;
}
