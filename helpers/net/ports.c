#include "helpers/net/ports.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "abi/net/bind.h"
#include "helpers/net/budget.h"
#include "helpers/net/datagrams.h"
#include "helpers/net/dial.h"
#include "helpers/net/relay.h"
#include "helpers/net/warden.h"

#define RETRY_DELAY (100 * MILLISECOND) /* after running out of descriptors */

struct port {
    struct hash_node by_id;
    struct udp_relay *udp; /* if it is for UDP */
    struct watch watch;
    struct timer retry;
    uint16_t guest_port; /* if it is published */
};

static struct hash_table ports; /* by their ids */

static struct endpoint socket_own_end(int fd)
{
    union inet_sockaddr own = {0};

    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    return endpoint_from_sockaddr(&own, own.any.sa_family);
}

static void listen_again(struct timer *timer)
{
    if (watch_set(&container_of(timer, struct port, retry)->watch, EPOLLIN))
        timer_arm(timer, time_now() + RETRY_DELAY);
}

static void on_client(struct watch *watch, unsigned events)
{
    static uint64_t id = 1;
    struct port *port = container_of(watch, struct port, watch);
    union inet_sockaddr from = {0};
    socklen_t len = sizeof from;

    int fd = accept4(watch->fd, &from.any, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED) {
            watch_stop(watch);
            timer_arm(&port->retry, time_now() + RETRY_DELAY);
        }
        return;
    }
    struct endpoint own = socket_own_end(fd);
    tune_stream(fd);
    fd = relay_for_sentry(fd, id += 2);
    if (fd < 0)
        return;

    struct net_event event = {.kind = NET_INCOMING, .guest_port = port->guest_port};
    struct endpoint client = endpoint_from_sockaddr(&from, from.any.sa_family);
    event.from.ip = client.ip;
    event.from.port = client.port;
    if (!port->guest_port) {
        event.to.ip = own.ip;
        event.to.port = own.port;
    }
    warden_event(id, 0, &event, fd);
}

static struct port *port_new(int fd)
{
    struct port *port = malloc(sizeof *port);

    if (port)
        *port = (struct port){.watch = {.fd = fd, .ready = on_client}, .retry.fire = listen_again};
    return port;
}

int port_publish(int fd, uint16_t guest_port)
{
    struct port *port = port_new(fd);

    if (!port)
        return -ENOMEM;
    port->guest_port = guest_port;
    return watch_set(&port->watch, EPOLLIN);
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

    struct port *port = port_new(bound);
    if (!port || !slot_take()) {
        free(port);
        close(bound);
        return -ENOBUFS;
    }
    hash_insert(&ports, &port->by_id, request->id);
    if ((request->flags & BIND_UDP) &&
        !(port->udp = udp_relay_port(bound, request->flags & BIND_IPV6 ? AF_INET6 : AF_INET, fd))) {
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
    return listen(port->watch.fd, SOMAXCONN) ? -errno : watch_set(&port->watch, EPOLLIN);
}

void port_close(uint64_t id)
{
    struct port *port = find(id);

    if (!port)
        return;
    if (port->udp)
        udp_relay_stop(port->udp);
    timer_cancel(&port->retry);
    watch_stop(&port->watch);
    close(port->watch.fd);
    hash_remove(&ports, &port->by_id);
    slot_give_back();
    free(port);
}
