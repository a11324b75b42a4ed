/* The socket families, and the warden's events for them. */
#include "netstack-shim/netstack.h"

#include <errno.h>

#include "abi/warden/client.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/dns/resolver.h"
#include "netstack-shim/inet/tcp.h"
#include "netstack-shim/inet/udp.h"
#include "netstack-shim/netlink/netlink.h"
#include "netstack-shim/unix/unix.h"

int socket_create(int domain, int type, int protocol, struct socket **out)
{
    if (domain < 0 || domain >= AF_MAX)
        return -EAFNOSUPPORT;
    if (type > SOCK_PACKET)
        return -EINVAL;

    switch (domain) {
    case AF_UNIX:
        return unix_create(type, protocol, out);
    case AF_INET:
    case AF_INET6:
        return inet_create(domain, type, protocol, out);
    case AF_NETLINK:
        return netlink_create(type, protocol, out);
    case AF_PACKET:
        return -EPERM;
    default:
        return -EAFNOSUPPORT;
    }
}

int socket_create_pair(int domain, int type, int protocol, struct socket *out[2])
{
    int error = socket_create(domain, type, protocol, &out[0]);
    if (error)
        return error;
    error = domain == AF_UNIX ? socket_create(domain, type, protocol, &out[1]) : -EOPNOTSUPP;
    if (error)
        socket_put(out[0]);
    else
        unix_pair(out[0], out[1]);
    return error;
}

static void on_event(const struct message_header *header, const void *payload, size_t len, int fd)
{
    const struct net_event *event = payload;

    if (event->kind == NET_SURROUNDINGS)
        surroundings = event->surroundings;
    else if (event->kind == NET_PUBLISHED)
        udp_publish(event->guest_port, fd);
    else
        tcp_host_event(header->id, header->status, event, fd);
}

void netstack_init(bool has_eth0)
{
    surroundings = (struct surroundings){false, has_eth0 ? GUEST_V4 : 0, OUTSIDE_PREFIX, GATEWAY_V4,
                                         IPPORT_RESERVED};
    warden_on_event(EVENT_NET, on_event);
}

void netstack_resolv_conf(struct text *out)
{
    text_printf(out, "nameserver " RESOLVER_TEXT "\nsearch .\n");
}

void netstack_hosts(struct text *out, const char *hostname)
{
    text_printf(out,
                "127.0.0.1\tlocalhost\n"
                "127.0.1.1\t%s\n"
                "::1\tlocalhost ip6-localhost ip6-loopback\n",
                hostname);
}
