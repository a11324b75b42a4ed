/*
 * A UDP port of -p. It is no socket's: each datagram goes to whichever fits best at that moment,
 * and any socket on the port may answer.
 */
#include "netstack-shim/inet/udp.h"

#include <errno.h>
#include <unistd.h>

#include "abi/net/senders.h"
#include "base/account.h"
#include "base/heap.h"
#include "base/loop.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/inet/ports.h"

struct published {
    struct hash_node by_port; /* several of the host's may lead to one */
    uint16_t port;
    struct watch watch;
    struct senders senders; /* as the guest sees them, each with its real address */
};

static struct hash_table by_port;

/* The host's loopback is not the guest's, and eth0 has no IPv6. */
static struct in6_addr seen_at(struct in6_addr own, struct in6_addr sender)
{
    if (ip_is_loopback(own))
        return own;
    return ip_is_loopback(sender) || !ip_is_v4(sender) ? ip_from_v4(GATEWAY_V4) : sender;
}

static void on_readable(struct watch *watch, unsigned events)
{
    static struct net_datagram datagram;
    struct published *published = container_of(watch, struct published, watch);
    const struct in6_addr own[] = {ip_from_v4(GUEST_V4), ip_from_v4(INADDR_LOOPBACK),
                                   in6addr_loopback};
    ssize_t got = read(watch->fd, &datagram, sizeof datagram);

    if (got == 0)
        watch_stop(watch);
    for (size_t i = 0; got >= (ssize_t)DATAGRAM_HEADER && i < ARRAY_SIZE(own); i++) {
        struct endpoint from = {seen_at(own[i], datagram.peer.ip), datagram.peer.port};
        struct inet_socket *receiver =
            port_find(IPPROTO_UDP, from, (struct endpoint){own[i], published->port});

        if (receiver && senders_add(&published->senders, from, datagram.peer.ip))
            return udp_deliver(receiver, from, datagram.bytes, got - DATAGRAM_HEADER);
    }
}

void udp_publish(uint16_t port, int fd)
{
    struct published *published = fd < 0 ? NULL : heap_new(struct published);

    if (published && account_charge(ACCOUNT_HOST_FDS, 1)) {
        *published = (struct published){.port = port, .watch = {.fd = fd, .ready = on_readable}};
        if (watch_set(&published->watch, POLLIN) == 0)
            return hash_insert(&by_port, &published->by_port, hash_number(port));
        account_refund(ACCOUNT_HOST_FDS, 1);
    }
    heap_free(published);
    if (fd >= 0)
        close(fd);
}

int udp_published_answer(uint16_t port, struct endpoint to, struct io *data)
{
    hash_for_each_match(published, &by_port, hash_number(port), struct published, by_port) {
        const struct in6_addr *real = senders_find(&published->senders, to);

        if (real)
            return udp_host_write(published->watch.fd, (struct endpoint){*real, to.port}, data);
    }
    return -ENOENT;
}
