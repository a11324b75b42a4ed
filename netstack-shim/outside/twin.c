#include "netstack-shim/outside/twin.h"

#include <errno.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/heap.h"
#include "base/loop.h"
#include "netstack-shim/inet/ports.h"
#include "netstack-shim/inet/udp.h"
#include "netstack-shim/outside/outside.h"

/* A port that the host finds free may be that of a socket here that has no twin. */
#define EPHEMERAL_TRIES 16

struct twin {
    struct inet_socket *owner;
    uint64_t id;
    struct watch datagrams; /* its descriptor is -1 for TCP */
};

static struct twin_datagram datagram;

static void on_datagram(struct watch *watch, unsigned events)
{
    struct inet_socket *owner = container_of(watch, struct twin, datagrams)->owner;
    ssize_t len = read(watch->fd, &datagram, sizeof datagram);
    struct io bytes = io_local(datagram.bytes, MAX(len - (ssize_t)TWIN_HEADER, 0));

    if (len >= (ssize_t)TWIN_HEADER && datagram.error)
        udp_report(owner, datagram.peer, datagram.error, &bytes);
    else if (len >= (ssize_t)TWIN_HEADER)
        udp_deliver(owner, datagram.peer, datagram.bytes, bytes.left);
    else if (len >= 0 || errno != EAGAIN)
        watch_stop(watch);
}

int twin_send(struct twin *twin, struct endpoint to, struct io *data)
{
    size_t len = data->left;

    datagram.peer = to;
    if (len && io_get(data, datagram.bytes, len) != (long)len)
        return -EFAULT;
    outside_post(twin->datagrams.fd, &datagram, TWIN_HEADER + len);
    return 0;
}

static uint32_t flags_of(const struct socket *socket)
{
    return (socket->type == SOCK_DGRAM ? TWIN_UDP : 0) |
           (socket->domain == AF_INET6 ? TWIN_IPV6 : 0) |
           (option(socket, IPV6_V6ONLY) ? TWIN_IPV6_ONLY : 0) |
           (option(socket, SO_REUSEADDR) ? TWIN_REUSE_ADDRESS : 0) |
           (option(socket, SO_REUSEPORT) ? TWIN_REUSE_PORT : 0);
}

static int bind_both(struct inet_socket *owner, uint16_t port)
{
    static uint64_t last_id;
    struct twin *twin = heap_new(struct twin);

    if (!twin || !account_charge(ACCOUNT_HOST_FDS, 1)) {
        heap_free(twin);
        return -ENOBUFS;
    }
    *twin = (struct twin){owner, ++last_id, .datagrams.ready = on_datagram};
    owner->twin = twin;

    struct net_request request = {.operation = NET_BIND,
                                  .id = twin->id,
                                  .to = {owner->local.ip, port},
                                  .flags = flags_of(&owner->socket)};
    long result = outside_ask(&request, sizeof request, &port, sizeof port, &twin->datagrams.fd);
    if (result >= 0 && owner->socket.type == SOCK_DGRAM && watch_set(&twin->datagrams, POLLIN))
        result = -ENOBUFS;
    int error = result < 0 ? (int)result : port_bind(owner, port);
    if (error)
        twin_close(owner);
    return error;
}

int twin_bind(struct inet_socket *owner, uint16_t port)
{
    int error = -EADDRINUSE;

    if (!outside()->shared)
        return port_bind(owner, port);
    for (int tries = port ? 1 : EPHEMERAL_TRIES; tries-- && error == -EADDRINUSE;)
        error = bind_both(owner, port);
    return error;
}

int twin_listen(struct inet_socket *owner)
{
    if (!owner->twin)
        return 0;
    struct net_request request = {.operation = NET_LISTEN, .id = owner->twin->id};
    return (int)outside_ask(&request, sizeof request, NULL, 0, NULL);
}

void twin_close(struct inet_socket *owner)
{
    AUTO_FREE struct twin *twin = TAKE(owner->twin);
    if (!twin)
        return;

    struct net_request request = {.operation = NET_UNBIND, .id = twin->id};
    warden_tell(REQUEST_NET, 0, &request, sizeof request);
    if (twin->datagrams.fd >= 0) {
        watch_stop(&twin->datagrams);
        close(twin->datagrams.fd);
    }
    account_refund(ACCOUNT_HOST_FDS, 1);
}
