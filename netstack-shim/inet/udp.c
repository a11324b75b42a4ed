#include "netstack-shim/inet/udp.h"

#include <errno.h>

#include "base/call.h"
#include "base/heap.h"
#include "netstack-shim/core/control.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/core/packet.h"
#include "netstack-shim/core/stream.h"
#include "netstack-shim/dns/dns.h"
#include "netstack-shim/dns/resolver.h"
#include "netstack-shim/inet/multicast.h"
#include "netstack-shim/inet/ports.h"

#define PAYLOAD_MAX_V4    65507
#define PAYLOAD_MAX_V6    65527
#define DEFAULT_HOP_LIMIT 64

/* What the headers of a real datagram would say. */
struct route {
    struct endpoint from, to;
    int hop_limit, traffic_class;
    const struct interface *multicast; /* NULL unless it is for a group */
};

/* A datagram that is being gathered under MSG_MORE or UDP_CORK. */
struct corked {
    struct route route;
    size_t len;
    char data[PAYLOAD_MAX_V6];
};

static int enqueue(struct inet_socket *receiver, const struct route *route, struct io *data)
{
    struct packet *packet;
    int error = packet_new(data, data->left, &packet);
    if (error)
        return error;

    packet->from = inet_address(&receiver->socket, route->from);
    packet->to = route->to;
    packet->interface = route->multicast               ? route->multicast->index
                        : ip_is_loopback(route->to.ip) ? 1
                                                       : 2;
    packet->hop_limit = route->hop_limit;
    packet->traffic_class = route->traffic_class;
    packet_offer(&receiver->socket, packet);
    return 0;
}

void udp_deliver(struct inet_socket *receiver, struct endpoint from, void *data, size_t len)
{
    struct route route = {.from = from, .hop_limit = DEFAULT_HOP_LIMIT};
    struct io bytes = io_local(data, len);

    if (receiver->socket.state == SOCKET_CONNECTED && !endpoint_equal(receiver->remote, from))
        return;
    if (inet_source(&receiver->socket, from.ip, &route.to) == 0)
        enqueue(receiver, &route, &bytes);
}

void udp_report(struct inet_socket *sender, struct endpoint from, int error, struct io *data)
{
    struct socket *socket = &sender->socket;
    bool queued = errors_wanted(socket, from.ip);

    if (queued)
        errors_add(socket, from, error, data);
    if (queued || (socket->state == SOCKET_CONNECTED && endpoint_equal(sender->remote, from)))
        socket_fail(socket, error);
}

static void on_resolver_answer(struct resolver_client *client, void *answer, size_t len)
{
    udp_deliver(container_of(client, struct inet_socket, resolver), resolver_endpoint(), answer,
                len);
}

static int ask_resolver(struct inet_socket *sender, struct io *data)
{
    uint8_t query[DNS_MESSAGE_MAX];

    long len = data->left ? io_get(data, query, sizeof query) : 0;
    if (len < 0)
        return (int)len;
    sender->resolver.answered = on_resolver_answer;
    sender->resolver.answer_max = NS_PACKETSZ;
    resolver_ask(&sender->resolver, query, len);
    return 0;
}

static int broadcast(const struct route *route, struct io *data)
{
    struct inet_socket *receiver = NULL;
    size_t start = data->done;
    int error = 0;

    while (!error && (receiver = port_next_match(route->from, route->to, receiver))) {
        if (route->multicast && !multicast_hears(receiver, route->to.ip, route->multicast->index))
            continue;
        io_seek(data, start);
        error = enqueue(receiver, route, data);
    }
    return error;
}

static int transmit(struct inet_socket *sender, const struct route *route, struct io *data)
{
    if (endpoint_equal(route->to, resolver_endpoint()) && !surroundings.shared)
        return ask_resolver(sender, data);
    if (route->multicast && !route->multicast->loopback &&
        !option(&sender->socket, IP_MULTICAST_LOOP))
        return 0;
    if (route->multicast || ip_is_broadcast(route->to.ip))
        return broadcast(route, data);

    bool local = ip_is_local(route->to.ip);
    struct inet_socket *receiver = local ? port_find(IPPROTO_UDP, route->from, route->to) : NULL;
    if (receiver)
        return enqueue(receiver, route, data);

    int error = udp_published_answer(route->from.port, route->to, data);
    if (error != -ENOENT)
        return error;
    if (!local || (surroundings.shared && !port_is_held(IPPROTO_UDP, route->to)))
        return udp_host_send(sender, route->to, data);
    udp_report(sender, route->to, ECONNREFUSED, data);
    return 0;
}

static int check_route(struct socket *socket, struct in6_addr to)
{
    if (surroundings.shared && !surroundings.v4 && ip_is_v4(to) && !ip_is_loopback(to) &&
        !ip_is_multicast(to) && !ip_is_broadcast(to))
        return -ENETUNREACH;
    if (ip_is_multicast(to) && !multicast_route(socket, to))
        return -ENETUNREACH;
    return ip_is_broadcast(to) && !option(socket, SO_BROADCAST) ? -EACCES : 0;
}

static int take_byte(struct cursor data, int min, int *out)
{
    size_t len = cursor_left(&data);
    int value = (int)cursor_le(&data, len);

    if ((len != sizeof value && len != 1) || value < min || value > UINT8_MAX)
        return -EINVAL;
    if (value >= 0)
        *out = value;
    return 0;
}

static int take_source(struct in6_addr ip, bool well_formed, struct route *route)
{
    if (!well_formed || (!ip_is_any(ip) && !ip_is_local(ip)))
        return -EINVAL;
    if (!ip_is_any(ip) && ip_is_v4(ip) == ip_is_v4(route->to.ip))
        route->from.ip = ip;
    return 0;
}

static int apply_item(struct control_item *item, struct route *route)
{
    struct in_pktinfo v4;
    struct in6_pktinfo v6;

    if (item->level == SOL_IP && item->type == IP_TTL)
        return take_byte(item->data, 1, &route->hop_limit);
    if (item->level == SOL_IP && item->type == IP_TOS)
        return take_byte(item->data, 0, &route->traffic_class);
    if (item->level == SOL_IPV6 && item->type == IPV6_HOPLIMIT)
        return take_byte(item->data, -1, &route->hop_limit);
    if (item->level == SOL_IPV6 && item->type == IPV6_TCLASS)
        return take_byte(item->data, -1, &route->traffic_class);
    if (item->level == SOL_IP && item->type == IP_PKTINFO) {
        bool whole = cursor_copy(&item->data, &v4, sizeof v4);
        return take_source(ip_from_v4(ntohl(v4.ipi_spec_dst.s_addr)), whole, route);
    }
    if (item->level == SOL_IPV6 && item->type == IPV6_PKTINFO) {
        bool whole = cursor_copy(&item->data, &v6, sizeof v6);
        return take_source(v6.ipi6_addr, whole, route);
    }
    return item->level == (ip_is_v4(route->to.ip) ? SOL_IP : SOL_IPV6) ? -EINVAL : 0;
}

static int find_destination(struct socket *socket, const struct address *address,
                            struct endpoint *out)
{
    if (!address || (socket->domain == AF_INET6 && address->family == AF_UNSPEC)) {
        *out = inet_of(socket)->remote;
        return socket->state == SOCKET_CONNECTED ? 0 : -EDESTADDRREQ;
    }
    int error = inet_destination(socket, address, out);
    return error ?: !out->port ? -EINVAL : check_route(socket, out->ip);
}

static int plan_multicast(struct socket *socket, struct route *route)
{
    route->multicast = multicast_route(socket, route->to.ip);
    if (!route->multicast)
        return -ENETUNREACH;
    route->hop_limit = option(socket, IP_MULTICAST_TTL);
    if (!ip_is_local(inet_of(socket)->bound_ip))
        route->from.ip = ip_from_v4(socket->options.multicast_source ?: route->multicast->v4);
    return 0;
}

/* Gives the socket a port if it has none. Returns 0, a wait, or `failure`. */
static int autobind(struct socket *socket, int failure)
{
    int result = inet_of(socket)->port ? 0 : host_port_bind(inet_of(socket), 0);
    return result && !call_is_wait(result) ? failure : result;
}

static int plan_route(struct socket *socket, const struct message *message, struct route *route)
{
    struct cursor items = control_items(message);
    struct control_item item;

    int result =
        autobind(socket, -EAGAIN) ?: find_destination(socket, message->address, &route->to);
    result = result ?: inet_source(socket, route->to.ip, &route->from);
    if (result)
        return result;

    bool v4 = ip_is_v4(route->to.ip);
    route->hop_limit = v4 ? option(socket, IP_TTL) : option(socket, IPV6_UNICAST_HOPS);
    route->traffic_class = v4 ? option(socket, IP_TOS) : option(socket, IPV6_TCLASS);
    route->multicast = NULL;
    if (ip_is_multicast(route->to.ip) && (result = plan_multicast(socket, route)))
        return result;
    while ((result = control_next(&items, &item)) > 0 && !(result = apply_item(&item, route)))
        continue;
    return result;
}

static int gather(struct inet_socket *inet, const struct route *route, struct io *data, bool more)
{
    size_t len = data->left;

    if (!inet->corked && !(inet->corked = heap_new(struct corked)))
        return -ENOBUFS;
    struct corked *corked = inet->corked;
    corked->route = *route;
    if (len && io_get(data, corked->data + corked->len, len) != (long)len)
        return -EFAULT;
    corked->len += len;
    if (more)
        return 0;

    struct io whole = io_local(corked->data, corked->len);
    int error = transmit(inet, route, &whole);
    if (call_is_wait(error))
        corked->len -= len; /* the call will bring them again */
    else
        heap_free(TAKE(inet->corked));
    return error;
}

static long udp_send(struct socket *socket, struct message *message)
{
    struct inet_socket *inet = inet_of(socket);
    struct io *data = message->data;
    size_t len = data->left, end = data->done + len;
    struct route route;

    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (len > UINT16_MAX && socket->domain == AF_INET)
        return -EMSGSIZE;
    int error = 0;
    if (inet->corked)
        route = inet->corked->route;
    else
        error = plan_route(socket, message, &route);
    if (error)
        return error;
    if (len + (inet->corked ? inet->corked->len : 0) >
        (ip_is_v4(route.to.ip) ? PAYLOAD_MAX_V4 : PAYLOAD_MAX_V6))
        return -EMSGSIZE;
    if (socket->error || (socket->shut & SHUT_SEND))
        return socket_take_error(socket) ?: -EPIPE;

    bool more = (message->flags & MSG_MORE) || option(socket, UDP_CORK);
    error = more || inet->corked ? gather(inet, &route, data, more) : transmit(inet, &route, data);
    if (error)
        return error;
    io_seek(data, end);
    return (long)len;
}

static void put_int(struct message *message, int level, int type, int value)
{
    control_put(message, level, type, &value, sizeof value);
}

static void describe(struct socket *socket, struct packet *packet, struct message *message)
{
    bool v4 = ip_is_v4(packet->to.ip);
    int index = packet->interface;
    struct in_addr to_v4 = {htonl(ip_to_v4(packet->to.ip))};
    union inet_sockaddr to;
    socklen_t to_len = endpoint_to_sockaddr(packet->to, v4 ? AF_INET : AF_INET6, &to);

    if (option(socket, IPV6_RECVPKTINFO))
        control_put(message, SOL_IPV6, IPV6_PKTINFO, &(struct in6_pktinfo){packet->to.ip, index},
                    sizeof(struct in6_pktinfo));
    if (v4 && option(socket, IP_PKTINFO))
        control_put(message, SOL_IP, IP_PKTINFO, &(struct in_pktinfo){index, to_v4, to_v4},
                    sizeof(struct in_pktinfo));
    if (v4 && option(socket, IP_RECVTTL))
        put_int(message, SOL_IP, IP_TTL, packet->hop_limit);
    if (v4 && option(socket, IP_RECVTOS))
        control_put(message, SOL_IP, IP_TOS, &(uint8_t){packet->traffic_class}, 1);
    if (v4 && option(socket, IP_RECVORIGDSTADDR))
        control_put(message, SOL_IP, IP_ORIGDSTADDR, &to, to_len);
    if (!v4 && option(socket, IPV6_RECVHOPLIMIT))
        put_int(message, SOL_IPV6, IPV6_HOPLIMIT, packet->hop_limit);
    if (!v4 && option(socket, IPV6_RECVTCLASS))
        put_int(message, SOL_IPV6, IPV6_TCLASS, packet->traffic_class);
    if (!v4 && option(socket, IPV6_RECVORIGDSTADDR))
        control_put(message, SOL_IPV6, IPV6_ORIGDSTADDR, &to, to_len);
}

static long udp_receive(struct socket *socket, struct message *message)
{
    return packet_receive(socket, message, describe);
}

/* Connecting sends nothing, and programs do it to learn their own address, so no rule is asked. */
static int udp_connect(struct socket *socket, const struct address *address)
{
    struct endpoint from, to;

    if (address->len < sizeof address->family)
        return -EINVAL;
    if (address->family == AF_UNSPEC) {
        inet_disconnect(socket);
        return 0;
    }
    int error = inet_destination(socket, address, &to) ?: check_route(socket, to.ip);
    if (error)
        return error;
    if (!ip_is_local(to.ip) && !ip_is_multicast(to.ip) && !surroundings.v4 && !surroundings.shared)
        return -ENETUNREACH;
    error = autobind(socket, -ENOBUFS) ?: inet_source(socket, to.ip, &from);
    if (error)
        return error;

    inet_of(socket)->local = from;
    inet_of(socket)->remote = to;
    socket->state = SOCKET_CONNECTED;
    return 0;
}

static int udp_shutdown(struct socket *socket, unsigned directions)
{
    stream_shut(socket, directions);
    return socket->state == SOCKET_CONNECTED ? 0 : -ENOTCONN;
}

static long udp_queued(struct socket *socket, bool incoming)
{
    return incoming && socket->packet_count ? (long)packet_first(socket)->len : 0;
}

static void udp_close(struct socket *socket)
{
    errors_clear(socket);
    resolver_forget(&inet_of(socket)->resolver);
    udp_host_close(inet_of(socket));
    multicast_leave_all(inet_of(socket));
    port_release(inet_of(socket));
    heap_free(inet_of(socket)->corked);
}

const struct socket_ops udp_ops = {
    .bind = inet_bind,
    .connect = udp_connect,
    .name = inet_name,
    .send = udp_send,
    .receive = udp_receive,
    .receive_error = errors_receive,
    .shutdown = udp_shutdown,
    .poll = packets_poll,
    .queued = udp_queued,
    .close = udp_close,
};
