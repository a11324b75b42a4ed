/* The life of a Unix socket: making, connecting and closing it. */
#include "netstack-shim/unix/unix.h"

#include <errno.h>

#include "base/call.h"
#include "netstack-shim/core/packet.h"
#include "netstack-shim/core/stream.h"
#include "vfs/core/caller.h"

static struct ucred caller_creds(void)
{
    return (struct ucred){caller->ids->pid, caller->cred->euid, caller->cred->egid};
}

struct ucred unix_peer_creds(struct socket *socket)
{
    if (socket->domain == AF_UNIX && unix_of(socket)->peer_creds.pid)
        return unix_of(socket)->peer_creds;
    return (struct ucred){0, (uid_t)-1, (gid_t)-1};
}

static int unix_listen(struct socket *socket)
{
    if (!unix_of(socket)->name.len || socket->state == SOCKET_CONNECTED)
        return -EINVAL;
    unix_of(socket)->peer_creds = caller_creds();
    return 0;
}

static int connection_connect(struct socket *socket, const struct address *address)
{
    struct socket *listener, *server;
    int error = unix_name_for_creds(socket) ?: unix_find(address, socket->type, &listener);
    if (error)
        return error;
    if (listener->state != SOCKET_LISTENING || (listener->shut & SHUT_RECEIVE))
        return -ECONNREFUSED;
    if (socket_backlog_full(listener))
        return call_wait(&unix_of(listener)->room, WAIT_ANY) == -EWAIT ? -EAGAIN : -ENOMEM;
    if (socket->state != SOCKET_IDLE)
        return socket->state == SOCKET_CONNECTED ? -EISCONN : -EINVAL;
    error = unix_create(socket->type, 0, &server);
    if (error)
        return error;

    option(server, SO_PASSCRED) = option(listener, SO_PASSCRED);
    unix_of(server)->name = unix_of(listener)->name;
    unix_pair(socket, server);
    unix_of(socket)->peer_creds = unix_of(listener)->peer_creds;
    socket_backlog_add(listener, server);
    return 0;
}

/* `peer` is NULL to disconnect. */
static void set_datagram_peer(struct socket *socket, struct socket *peer)
{
    list_remove(&unix_of(socket)->client_link);
    socket->peer = peer;
    socket->state = peer ? SOCKET_CONNECTED : SOCKET_IDLE;
    if (peer)
        list_append(&unix_of(peer)->clients, &unix_of(socket)->client_link);
}

static int datagram_connect(struct socket *socket, const struct address *address)
{
    struct socket *old = socket->peer, *peer = NULL;

    if (address->len < sizeof address->family)
        return -EINVAL;
    if (address->family != AF_UNSPEC) {
        int error = unix_name_for_creds(socket) ?: unix_find(address, SOCK_DGRAM, &peer);
        if (error)
            return error;
        if (!unix_accepts_from(peer, socket))
            return -EPERM;
    }

    bool changes_peer = socket->state == SOCKET_CONNECTED && (!old || old != peer);
    set_datagram_peer(socket, peer);
    if (changes_peer && socket->packet_count) {
        if (old && old->peer == socket)
            socket_fail(old, ECONNRESET);
        packets_clear(socket); /* which may hold the last reference to either peer */
    }
    unix_wake_senders(socket);
    wait_wake(&socket->changed, WRITABLE);
    return 0;
}

void unix_pair(struct socket *a, struct socket *b)
{
    if (a->type == SOCK_DGRAM) {
        set_datagram_peer(a, b);
        set_datagram_peer(b, a);
    } else {
        stream_join(a, b);
    }
    unix_of(a)->peer_creds = unix_of(b)->peer_creds = caller_creds();
}

static int unix_name(struct socket *socket, bool of_peer, struct address *out)
{
    if (!of_peer)
        *out = unix_of(socket)->name;
    else if (socket->state == SOCKET_CONNECTED)
        *out = socket->peer ? unix_of(socket->peer)->name : unix_of(socket)->peer_name;
    else
        return -ENOTCONN;
    if (!out->len)
        *out = (struct address){.len = sizeof out->family, .family = AF_UNIX};
    return 0;
}

static int unix_shutdown(struct socket *socket, unsigned directions)
{
    stream_shut(socket, directions);
    unix_wake_senders(socket);
    if (socket->peer && socket->type != SOCK_DGRAM)
        stream_shut(socket->peer, (directions & SHUT_SEND ? SHUT_RECEIVE : 0) |
                                      (directions & SHUT_RECEIVE ? SHUT_SEND : 0));
    return 0;
}

static unsigned unix_stream_poll(struct socket *socket)
{
    return stream_poll(socket) | (socket->state == SOCKET_IDLE ? POLLHUP : 0);
}

static void unix_close(struct socket *socket)
{
    struct unix_socket *un = unix_of(socket);

    if (socket->peer && socket->type != SOCK_DGRAM) {
        struct socket *peer = stream_part(socket);
        if (ring_used(&socket->bytes) || socket->packet_count)
            peer->error = ECONNRESET;
        unix_of(peer)->peer_name = un->name;
        stream_shut(peer, SHUT_BOTH);
    }
    list_remove(&un->client_link);
    unix_wake_senders(socket);
    list_for_each(client, &un->clients, struct unix_socket, client_link) {
        list_remove(&client->client_link);
        client->socket.peer = NULL;
        client->peer_name = un->name;
    }
    wait_queue_close(&un->room);
    unix_unbind(socket);
    rights_collect_soon();
}

#define UNIX_OPS                                                                                   \
    .bind = unix_bind, .name = unix_name, .shutdown = unix_shutdown, .close = unix_close
#define CONNECTION_OPS                                                                             \
    .connect = connection_connect, .listen = unix_listen, .admit = unix_wake_senders
#define DATAGRAM_OPS                                                                               \
    .send = unix_datagram_send, .receive = unix_datagram_receive, .poll = unix_datagram_poll,      \
    .queued = unix_datagram_queued

static const struct socket_ops stream_ops = {
    UNIX_OPS,
    CONNECTION_OPS,
    .send = unix_stream_send,
    .receive = unix_stream_receive,
    .poll = unix_stream_poll,
    .queued = stream_queued,
};
static const struct socket_ops seqpacket_ops = {UNIX_OPS, CONNECTION_OPS, DATAGRAM_OPS};
static const struct socket_ops datagram_ops = {UNIX_OPS, DATAGRAM_OPS, .connect = datagram_connect};

int unix_create(int type, int protocol, struct socket **out)
{
    if (protocol && protocol != PF_UNIX)
        return -EPROTONOSUPPORT;
    if (type == SOCK_RAW)
        type = SOCK_DGRAM;

    const struct socket_ops *ops = type == SOCK_STREAM      ? &stream_ops
                                   : type == SOCK_SEQPACKET ? &seqpacket_ops
                                   : type == SOCK_DGRAM     ? &datagram_ops
                                                            : NULL;
    if (!ops)
        return -ESOCKTNOSUPPORT;
    *out = socket_new(sizeof(struct unix_socket), ops, AF_UNIX, type, 0);
    return *out ? 0 : -ENOMEM;
}
