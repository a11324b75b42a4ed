#include "netstack-shim/inet/ports.h"

#include <errno.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/heap.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/inet/udp.h"

/* A port that the host finds free may be that of a socket here that has no host port. */
#define EPHEMERAL_TRIES 16

/* It is the socket's from the request on, so that it goes even if the call that asked is killed. */
struct host_port {
    struct inet_socket *owner;
    struct warden_query query;
    uint64_t id;
    struct endpoint wanted;

    /* The reply, until a call takes it up. */
    int error, fd;
    uint16_t number;
};

static uint32_t flags_of(const struct socket *socket)
{
    return (socket->type == SOCK_DGRAM ? BIND_UDP : 0) |
           (socket->domain == AF_INET6 ? BIND_IPV6 : 0) |
           (option(socket, IPV6_V6ONLY) ? BIND_IPV6_ONLY : 0) |
           (option(socket, SO_REUSEADDR) ? BIND_REUSE_ADDRESS : 0) |
           (option(socket, SO_REUSEPORT) ? BIND_REUSE_PORT : 0);
}

static void on_bound(struct warden_query *query, long result, const void *reply, int fd)
{
    struct host_port *port = container_of(query, struct host_port, query);

    port->error = (int)MIN(result, 0);
    port->fd = fd;
    memcpy(&port->number, reply, result > 0 ? sizeof port->number : 0);
    wait_wake(&port->owner->socket.changed, WAIT_ANY);
}

static int ask_for(struct inet_socket *owner, struct endpoint wanted)
{
    static uint64_t last_id;
    struct net_request request = {NET_BIND, .id = ++last_id, .to = wanted,
                                  .flags = flags_of(&owner->socket)};

    host_port_close(owner);
    struct host_port *port = owner->host_port = heap_new(struct host_port);
    if (!port)
        return -ENOBUFS;
    *port = (struct host_port){owner, {.answered = on_bound}, request.id, wanted, .fd = -1};
    warden_query_send(&port->query, REQUEST_NET, &request, sizeof request, -1);
    return socket_await_reply(&owner->socket);
}

int host_port_bind(struct inet_socket *owner, uint16_t number)
{
    struct endpoint wanted = {owner->local.ip, number};
    struct host_port *port = owner->host_port;

    if (!surroundings.shared)
        return port_bind(owner, number);
    if (port && port->query.is_open)
        return socket_await_reply(&owner->socket);
    if (!port || !endpoint_equal(port->wanted, wanted))
        return ask_for(owner, wanted);

    int error = port->error;
    if (!error && owner->socket.type == SOCK_DGRAM) {
        error = udp_host_adopt(owner, port->fd);
        port->fd = -1;
    }
    error = error ?: port_bind(owner, port->number);
    if (error == -EADDRINUSE && !number && ++owner->host_port_tries % EPHEMERAL_TRIES)
        return ask_for(owner, wanted);
    if (error)
        host_port_close(owner);
    return error;
}

int host_port_listen(struct inet_socket *owner)
{
    if (!owner->host_port)
        return 0;
    struct net_request request = {.operation = NET_LISTEN, .id = owner->host_port->id};
    return (int)warden_await(
        REQUEST_NET, &(struct warden_exchange){.request = &request, .request_len = sizeof request});
}

void host_port_close(struct inet_socket *owner)
{
    AUTO_FREE struct host_port *port = TAKE(owner->host_port);
    if (!port)
        return;

    struct net_request request = {.operation = NET_UNBIND, .id = port->id};
    warden_tell(REQUEST_NET, 0, &request, sizeof request);
    if (port->query.is_open)
        wait_wake(&owner->socket.changed, WAIT_ANY);
    warden_query_cancel(&port->query);
    if (port->fd >= 0)
        close(port->fd);
    udp_host_close(owner);
}
