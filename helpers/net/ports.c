#include "helpers/net/ports.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi/net/bind.h"
#include "base/host/acceptor.h"
#include "base/host/words.h"
#include "helpers/net/budget.h"
#include "helpers/net/datagrams.h"
#include "helpers/net/dial.h"
#include "helpers/net/relay.h"
#include "helpers/net/warden.h"

struct port {
    struct hash_node by_id;
    int fd;
    struct udp_relay *udp; /* if it is for UDP */
    struct acceptor acceptor;
    uint16_t guest_port; /* if it is published */
};

static struct hash_table ports; /* by their ids */

static struct endpoint socket_own_end(int fd)
{
    union inet_sockaddr own = {0};

    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    return endpoint_from_sockaddr(&own, own.any.sa_family);
}

static void on_client(struct acceptor *acceptor, int fd, struct endpoint client)
{
    static uint64_t id = 1;
    const struct port *port = container_of(acceptor, struct port, acceptor);
    struct endpoint own = socket_own_end(fd);

    tune_stream(fd);
    fd = relay_for_sentry(fd, id += 2);
    if (fd < 0)
        return;

    struct net_event event = {.kind = NET_INCOMING, .guest_port = port->guest_port};
    event.from.ip = client.ip;
    event.from.port = client.port;
    if (!port->guest_port) {
        event.to.ip = own.ip;
        event.to.port = own.port;
    }
    warden_event(id, 0, &event, fd);
}

static int publish_udp(int fd, uint16_t guest_port)
{
    int sentry_end = udp_relay_publish(fd, ip_is_v4(socket_own_end(fd).ip) ? AF_INET : AF_INET6);

    if (sentry_end >= 0)
        warden_event(0, 0, &(struct net_event){NET_PUBLISHED, .guest_port = guest_port},
                     sentry_end);
    return MIN(sentry_end, 0);
}

int port_publish(int fd, uint32_t guest_port)
{
    if (guest_port & PUBLISH_UDP)
        return publish_udp(fd, guest_port & ~PUBLISH_UDP);

    struct port *port = word_alloc_zeroed(sizeof *port);

    *port = (struct port){.acceptor.accepted = on_client, .guest_port = guest_port};
    return acceptor_start(&port->acceptor, fd);
}

static struct port *find(uint64_t id)
{
    struct hash_node *node = hash_find(&ports, id, NULL);
    return node ? container_of(node, struct port, by_id) : NULL;
}

int port_open(const struct net_request *request, int *fd)
{
    int bound = find(request->id) ? -EINVAL : socket_bound_to(request->to, request->flags);
    if (bound < 0)
        return bound;

    struct port *port = malloc(sizeof *port);
    if (!port || !slot_take()) {
        free(port);
        close(bound);
        return -ENOBUFS;
    }
    *port = (struct port){.fd = bound, .acceptor.accepted = on_client};
    hash_insert(&ports, &port->by_id, request->id);
    if ((request->flags & BIND_UDP) &&
        !(port->udp = udp_relay_port(bound, request->flags & BIND_IPV6 ? AF_INET6 : AF_INET,
                                     port_close, request->id, fd))) {
        port_close(request->id);
        return -ENOBUFS;
    }
    return socket_own_end(bound).port;
}

int port_listen(uint64_t id)
{
    struct port *port = find(id);

    if (!port)
        return -EINVAL;
    return listen(port->fd, SOMAXCONN) ? -errno : acceptor_start(&port->acceptor, port->fd);
}

void port_close(uint64_t id)
{
    struct port *port = find(id);

    if (!port)
        return;
    if (port->udp)
        udp_relay_stop(port->udp);
    acceptor_stop(&port->acceptor);
    close(port->fd);
    hash_remove(&ports, &port->by_id);
    slot_give_back();
    free(port);
}
