#include "netstack-shim/inet/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "netstack-shim/core/control.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/core/stream.h"
#include "netstack-shim/inet/multicast.h"
#include "netstack-shim/inet/ports.h"
#include "netstack-shim/inet/udp.h"
#include "vfs/io/arena.h"

void tcp_set_closed(struct socket *socket, int error)
{
    socket->state = SOCKET_CLOSED;
    socket->error = error;
    if (!inet_of(socket)->port_chosen)
        port_release(inet_of(socket));
    stream_shut(socket, SHUT_BOTH);
}

void tcp_set_connected(struct socket *socket)
{
    socket->state = SOCKET_CONNECTED;
    inet_of(socket)->was_connected = true;
    wait_wake(&socket->changed, WRITABLE);
}

static void receive_reset(struct socket *socket)
{
    if (socket->state == SOCKET_CONNECTED)
        tcp_set_closed(socket, inet_of(socket)->got_fin ? EPIPE : ECONNRESET);
}

static void send_fin(struct socket *socket)
{
    struct socket *peer = socket->peer;

    if (inet_of(socket)->got_fin)
        tcp_set_closed(socket, 0);
    if (!peer)
        return;
    inet_of(peer)->got_fin = true;
    if (peer->shut & SHUT_SEND)
        peer->state = SOCKET_CLOSED;
    stream_shut(peer, SHUT_RECEIVE);
}

/* The server's end of a new connection, in the listener's backlog. NULL without memory. */
static struct inet_socket *add_connection(struct inet_socket *listener, struct endpoint from,
                                          struct endpoint to)
{
    struct socket *socket;
    if (inet_create(listener->socket.domain, SOCK_STREAM, 0, &socket))
        return NULL;

    struct inet_socket *server = inet_of(socket);
    socket->options = listener->socket.options;
    socket->state = SOCKET_CONNECTED;
    server->local = to;
    server->remote = from;
    port_share(server, listener);
    socket_backlog_add(&listener->socket, socket);
    return server;
}

static void establish(struct inet_socket *client, struct inet_socket *listener)
{
    struct inet_socket *server = add_connection(listener, client->local, client->remote);
    if (!server) {
        tcp_set_closed(&client->socket, ENOBUFS);
        return;
    }
    stream_join(&client->socket, &server->socket);
    tcp_set_connected(&client->socket);
}

/* Does what the retransmitted SYNs of those who found the backlog full would do. */
static void tcp_admit(struct socket *socket)
{
    list_for_each(client, &inet_of(socket)->callers, struct inet_socket, caller_link) {
        if (socket->state == SOCKET_LISTENING && socket_backlog_full(socket))
            break;
        list_remove(&client->caller_link);
        if (socket->state == SOCKET_LISTENING)
            establish(client, inet_of(socket));
        else
            tcp_set_closed(&client->socket, ECONNREFUSED);
    }
}

struct inet_socket *tcp_incoming(struct endpoint from, struct endpoint to)
{
    struct inet_socket *listener = port_find(IPPROTO_TCP, from, to);

    /* The host has already said yes, so only the largest backlog turns a client away. */
    if (!listener || listener->socket.backlog_count > NET_SOMAXCONN)
        return NULL;
    return add_connection(listener, from, to);
}

/* Ends whatever the socket is doing: in good order, or with a reset. */
static void hang_up(struct socket *socket, bool reset)
{
    struct inet_socket *inet = inet_of(socket);

    if (socket->state == SOCKET_LISTENING) {
        socket->state = SOCKET_IDLE;
        socket_backlog_clear(socket);
        tcp_admit(socket);
    }
    list_remove(&inet->caller_link);
    if (inet->host)
        tcp_host_close(inet->host);
    if (socket->peer && reset)
        receive_reset(socket->peer);
    else if (socket->peer)
        send_fin(socket);
    stream_part(socket);
}

/* Makes the socket as good as new. */
static void disconnect(struct socket *socket)
{
    struct inet_socket *inet = inet_of(socket);

    if (socket->state == SOCKET_CONNECTED || socket->state == SOCKET_CONNECTING)
        socket->error = ECONNRESET;
    hang_up(socket, true);
    inet_disconnect(socket);
    ring_consume(&socket->bytes, ring_used(&socket->bytes));
    socket->urgent.state = URGENT_NONE;
    socket->shut = 0;
    inet->got_fin = inet->connect_unreported = inet->connect_parked = inet->was_connected = false;
    wait_wake(&socket->changed, WAIT_ANY);
}

static void tcp_close(struct socket *socket)
{
    struct linger linger = socket->options.linger;

    hang_up(socket, ring_used(&socket->bytes) || (linger.l_onoff && !linger.l_linger));
    multicast_leave_all(inet_of(socket));
    port_release(inet_of(socket));
}

static int tcp_listen(struct socket *socket)
{
    struct inet_socket *inet = inet_of(socket);

    if (socket->state == SOCKET_LISTENING)
        return 0;
    if (socket->state != SOCKET_IDLE)
        return -EINVAL;
    socket->shut = 0;
    if (!inet->port)
        return host_port_bind(inet, 0) ?: host_port_listen(inet);
    return port_free_to_listen(inet) ? host_port_listen(inet) : -EADDRINUSE;
}

static void connect_to_resolver(struct inet_socket *client)
{
    struct socket *server;

    if (inet_create(client->socket.domain, SOCK_STREAM, 0, &server))
        return tcp_set_closed(&client->socket, ENOBUFS);
    inet_of(server)->local = client->remote;
    inet_of(server)->remote = client->local;
    stream_join(&client->socket, server);
    tcp_set_connected(&client->socket);
    resolver_serve_stream(server);
}

static void connect_inside(struct inet_socket *client)
{
    struct inet_socket *listener = port_find(IPPROTO_TCP, client->local, client->remote);

    if (endpoint_equal(client->remote, resolver_endpoint()) && !surroundings.shared)
        connect_to_resolver(client);
    else if (!listener)
        tcp_set_closed(&client->socket, ECONNREFUSED);
    else if (socket_backlog_full(&listener->socket))
        list_append(&listener->callers, &client->caller_link);
    else
        establish(client, listener);
}

/* In a shared network, another container of the pod may be the one that listens. */
static bool leads_outside(struct endpoint from, struct endpoint to)
{
    return !ip_is_local(to.ip) || (surroundings.shared && !port_find(IPPROTO_TCP, from, to));
}

static int start_connect(struct socket *socket, const struct address *address)
{
    struct inet_socket *inet = inet_of(socket);
    struct endpoint from, to;

    int error = inet_destination(socket, address, &to) ?: inet_source(socket, to.ip, &from);
    if (!error && (ip_is_multicast(to.ip) || ip_is_broadcast(to.ip)))
        error = -ENETUNREACH;
    if (!error && leads_outside(from, to))
        error = tcp_host_connect(inet, to);
    if (error)
        return error;

    inet->local = from;
    inet->remote = to;
    inet->connect_unreported = true;
    socket->state = SOCKET_CONNECTING;
    socket->error = 0;
    socket->shut = 0;
    if (!inet->host)
        connect_inside(inet);
    return 0;
}

/*
 * As on Linux, the first call only starts the attempt, even where its outcome is known at once. But
 * it does wait to hear whether the rules allow it, and fails if they do not.
 */
static int tcp_connect(struct socket *socket, const struct address *address)
{
    struct inet_socket *inet = inet_of(socket);

    if (address->len < sizeof address->family)
        return -EINVAL;
    if (address->family == AF_UNSPEC) {
        disconnect(socket);
        return 0;
    }
    if (socket->state == SOCKET_IDLE) {
        int error = start_connect(socket, address);
        if (error || !inet->host)
            return error ?: -EINPROGRESS;
        inet->connect_parked = true;
    }
    if (inet->connect_parked) {
        if (socket->state == SOCKET_CONNECTING && tcp_host_is_asking(inet->host))
            return socket_await_reply(socket);
        inet->connect_parked = false;
        if (socket->state != SOCKET_CLOSED)
            return -EINPROGRESS;
    }
    if (socket->state == SOCKET_CONNECTING)
        return -EALREADY;
    if (!inet->connect_unreported)
        return -EISCONN;

    inet->connect_unreported = false;
    if (inet->was_connected)
        return 0;
    int error = socket_take_error(socket) ?: -ECONNABORTED;
    disconnect(socket);
    return error;
}

static long tcp_send(struct socket *socket, struct message *message)
{
    struct io *from = message->data;

    if ((message->flags & MSG_FASTOPEN) && socket->state == SOCKET_IDLE)
        return -EOPNOTSUPP;
    if (socket->error && !from->done)
        return socket_take_error(socket);
    if (socket->state == SOCKET_CONNECTING)
        return -EAGAIN;
    if (socket->state != SOCKET_CONNECTED || (socket->shut & SHUT_SEND))
        return -EPIPE;
    if (inet_of(socket)->host)
        return tcp_host_send(inet_of(socket)->host, from, message->flags);
    if (socket->peer && socket->peer->shut != SHUT_BOTH)
        return stream_send(socket, message);

    /* Nobody will read this. The send succeeds, and its answer is a reset. */
    size_t len = MIN(from->left, RING_CAPACITY_MAX);
    if (len) {
        io_seek(from, from->done + len);
        hang_up(socket, true);
        receive_reset(socket);
    }
    return (long)len;
}

/* A short count must mean that the host has no more: edge-triggered readers rely on it. */
static long receive_from_outside(struct socket *socket, struct message *message)
{
    struct io *to = message->data;
    bool peek = message->flags & MSG_PEEK;
    long total = 0, fetched, received;

    do {
        fetched = tcp_host_fetch(inet_of(socket)->host, to->left + (peek ? to->done : 0));
        if (fetched < 0 && fetched != -EAGAIN && !socket->error)
            socket->error = (int)-fetched;
        received = stream_receive(socket, message, SIZE_MAX);
        total += MAX(received, 0);
    } while (received >= (long)ARENA_BLOCK_MAX && to->left && !peek);
    return total ?: received == -EAGAIN && fetched == 0 ? 0 : received;
}

static long tcp_receive(struct socket *socket, struct message *message)
{
    struct inet_socket *inet = inet_of(socket);

    if (socket->state == SOCKET_LISTENING)
        return -ENOTCONN;
    if (socket->state == SOCKET_IDLE && !(message->flags & MSG_OOB))
        return socket_take_error(socket) ?: socket->shut & SHUT_RECEIVE ? 0 : -ENOTCONN;
    if (socket->peer_is_outside)
        return message->flags & MSG_OOB ? -EINVAL : receive_from_outside(socket, message);
    if (inet->got_fin && !ring_used(&socket->bytes) && !(message->flags & MSG_OOB))
        return 0;

    long received = stream_receive(socket, message, SIZE_MAX);
    if (received > 0 && option(socket, TCP_INQ)) {
        int left = (int)ring_used(&socket->bytes) ?: inet->got_fin; /* so that the end is read */
        message->control.len = 0; /* only the last piece's counts */
        control_put(message, SOL_TCP, TCP_CM_INQ, &left, sizeof left);
    }
    return received;
}

static int tcp_shutdown(struct socket *socket, unsigned directions)
{
    switch (socket->state) {
    case SOCKET_LISTENING:
    case SOCKET_CONNECTING:
        if (socket->state == SOCKET_CONNECTING || (directions & SHUT_RECEIVE))
            disconnect(socket);
        return 0;
    case SOCKET_CONNECTED:
        if ((directions & ~socket->shut & SHUT_SEND) && inet_of(socket)->host)
            tcp_host_finish(inet_of(socket)->host);
        else if (directions & ~socket->shut & SHUT_SEND)
            send_fin(socket);
        stream_shut(socket, directions);
        return 0;
    default:
        stream_shut(socket, directions);
        return -ENOTCONN;
    }
}

static unsigned tcp_poll(struct socket *socket)
{
    if (socket->state == SOCKET_CONNECTING)
        return 0;
    if (socket->peer_is_outside)
        return tcp_host_poll(inet_of(socket)->host) | (stream_poll(socket) & ~WRITABLE);
    return stream_poll(socket) | (socket->state == SOCKET_IDLE ? POLLHUP : 0);
}

static long tcp_queued(struct socket *socket, bool incoming)
{
    if (incoming && socket->peer_is_outside)
        return (long)(ring_used(&socket->bytes) + tcp_host_available(inet_of(socket)->host));
    return stream_queued(socket, incoming);
}

const struct socket_ops tcp_ops = {
    .bind = inet_bind,
    .connect = tcp_connect,
    .listen = tcp_listen,
    .name = inet_name,
    .send = tcp_send,
    .receive = tcp_receive,
    .receive_error = errors_receive,
    .shutdown = tcp_shutdown,
    .poll = tcp_poll,
    .queued = tcp_queued,
    .admit = tcp_admit,
    .close = tcp_close,
    .has_window = true,
};
