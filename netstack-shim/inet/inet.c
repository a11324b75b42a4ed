#include "netstack-shim/inet/inet.h"

#include <errno.h>
#include <linux/capability.h>
#include <netinet/tcp.h>

#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/inet/ports.h"
#include "netstack-shim/inet/tcp.h"
#include "netstack-shim/inet/udp.h"
#include "vfs/core/caller.h"

/* RFC 2133's sockaddr_in6 had no scope, and Linux still takes it. */
#define SOCKADDR_IN6_MIN offsetof(struct sockaddr_in6, sin6_scope_id)

#define TCP_SEND_BUFFER    16384
#define TCP_RECEIVE_BUFFER 131072

int inet_create(int domain, int type, int protocol, struct socket **out)
{
    if (protocol < 0 || protocol >= IPPROTO_MAX)
        return -EINVAL;
    if (type == SOCK_RAW || type == SOCK_PACKET)
        return protocol || type == SOCK_PACKET ? -EPERM : -EPROTONOSUPPORT;
    if (type != SOCK_STREAM && type != SOCK_DGRAM)
        return -ESOCKTNOSUPPORT;
    if (type == SOCK_DGRAM && protocol == (domain == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6))
        return -EACCES;

    bool tcp = type == SOCK_STREAM;
    int usual = tcp ? IPPROTO_TCP : IPPROTO_UDP;
    if (protocol && protocol != usual)
        return -EPROTONOSUPPORT;
    struct inet_socket *inet =
        socket_new(sizeof *inet, tcp ? &tcp_ops : &udp_ops, domain, type, usual);
    if (!inet)
        return -ENOMEM;

    if (domain == AF_INET)
        inet->bound_ip = inet->local.ip = inet->remote.ip = ip_from_v4(INADDR_ANY);
    if (tcp) {
        option(&inet->socket, SO_SNDBUF) = TCP_SEND_BUFFER;
        option(&inet->socket, SO_RCVBUF) = TCP_RECEIVE_BUFFER;
    }
    *out = &inet->socket;
    return 0;
}

int inet_tcp_state(struct socket *socket)
{
    switch (socket->state) {
    case SOCKET_LISTENING:
        return TCP_LISTEN;
    case SOCKET_CONNECTING:
        return TCP_SYN_SENT;
    case SOCKET_CONNECTED:
        if (inet_of(socket)->got_fin)
            return TCP_CLOSE_WAIT;
        return socket->shut & SHUT_SEND ? TCP_FIN_WAIT2 : TCP_ESTABLISHED;
    default:
        return TCP_CLOSE;
    }
}

static int parse(const struct address *address, int family, struct endpoint *out)
{
    if (address->len < (family == AF_INET ? sizeof address->inet.v4 : SOCKADDR_IN6_MIN))
        return -EINVAL;
    *out = endpoint_from_sockaddr(&address->inet, family);
    /* Old programs leave the family out of an IPv4 address. */
    bool unspecified = family == AF_INET && address->family == AF_UNSPEC;
    return address->family == family || unspecified ? 0 : -EAFNOSUPPORT;
}

/* In a shared network, the host knows best. */
static bool may_bind_to(struct socket *socket, struct in6_addr ip)
{
    return ip_is_any(ip) || ip_is_local(ip) || ip_is_multicast(ip) || ip_is_broadcast(ip) ||
           option(socket, IP_FREEBIND) || option(socket, IPV6_FREEBIND) || surroundings.shared;
}

int inet_bind(struct socket *socket, const struct address *address)
{
    struct inet_socket *inet = inet_of(socket);
    struct endpoint wanted;

    int error = parse(address, socket->domain, &wanted);
    if (error)
        return error;
    if (address->family == AF_UNSPEC && !ip_is_any(wanted.ip))
        return -EAFNOSUPPORT;
    if (ip_is_v4(wanted.ip) && option(socket, IPV6_V6ONLY))
        return -EINVAL;
    if (!may_bind_to(socket, wanted.ip))
        return -EADDRNOTAVAIL;
    if (wanted.port && wanted.port < surroundings.first_unprivileged_port &&
        !cred_capable(caller->cred, CAP_NET_BIND_SERVICE))
        return -EACCES;
    if (inet->port || socket->state != SOCKET_IDLE)
        return -EINVAL;

    inet->local.ip = wanted.ip;
    if (wanted.port || !option(socket, IP_BIND_ADDRESS_NO_PORT))
        error = host_port_bind(inet, wanted.port);
    if (error) {
        inet->local.ip = inet->bound_ip;
        return error;
    }
    inet->bound_ip = wanted.ip;
    inet->port_chosen = wanted.port != 0;
    return 0;
}

struct address inet_address(const struct socket *socket, struct endpoint endpoint)
{
    struct address address = {0};
    address.len = endpoint_to_sockaddr(endpoint, socket->domain, &address.inet);
    return address;
}

int inet_name(struct socket *socket, bool of_peer, struct address *out)
{
    struct inet_socket *inet = inet_of(socket);

    *out = inet_address(socket, of_peer ? inet->remote : inet->local);
    return of_peer && (socket->state != SOCKET_CONNECTED || !inet->remote.port) ? -ENOTCONN : 0;
}

int inet_destination(struct socket *socket, const struct address *address, struct endpoint *out)
{
    struct in6_addr own = inet_of(socket)->bound_ip;
    bool udp_to_v4 = socket->type == SOCK_DGRAM && address->family == AF_INET;

    int error = parse(address, udp_to_v4 ? AF_INET : socket->domain, out);
    if (error)
        return error;
    if (ip_equal(out->ip, in6addr_any) && !ip_is_v4(own))
        out->ip = in6addr_loopback;
    else if (ip_is_any(out->ip))
        out->ip = ip_is_v4(own) && ip_is_local(own) ? own : ip_from_v4(INADDR_LOOPBACK);

    if (ip_is_v4(out->ip) && option(socket, IPV6_V6ONLY))
        return -ENETUNREACH;
    if (ip_is_v4(out->ip) != ip_is_v4(own) && !ip_equal(own, in6addr_any))
        return ip_is_v4(own) ? -EAFNOSUPPORT : -ENETUNREACH;
    return 0;
}

int inet_source(struct socket *socket, struct in6_addr to, struct endpoint *out)
{
    struct inet_socket *inet = inet_of(socket);

    if (!inet->port && port_bind(inet, 0))
        return -EADDRNOTAVAIL;
    *out = inet->local;
    if (ip_is_local(out->ip) && ip_is_v4(out->ip) == ip_is_v4(to))
        return 0;
    if (!ip_is_v4(to))
        out->ip = in6addr_loopback;
    else
        out->ip = ip_from_v4(ip_is_loopback(to) ? INADDR_LOOPBACK : surroundings.v4);
    return 0;
}

void inet_disconnect(struct socket *socket)
{
    struct inet_socket *inet = inet_of(socket);

    socket->state = SOCKET_IDLE;
    inet->remote.port = 0;
    inet->local.ip = inet->bound_ip;
    if (!inet->port_chosen) {
        port_release(inet);
        if (socket->type == SOCK_DGRAM) /* TCP goes on showing the number */
            inet->local.port = 0;
    }
}
