#include "netstack-shim/netlink/netlink.h"

#include <errno.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "base/cursor.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/core/packet.h"
#include "vfs/core/caller.h"

struct netlink_socket {
    struct socket socket;
    uint32_t port_id, groups; /* the interfaces never change, so no group hears anything */
};

/* The answer to one request, as it is built. */
struct reply {
    struct socket *socket;
    struct nlmsghdr request;
    struct text bytes;
    size_t start; /* of the message that is being added to */
};

static struct netlink_socket *netlink_of(struct socket *socket)
{
    return container_of(socket, struct netlink_socket, socket);
}

static void append(struct reply *reply, const void *data, size_t len)
{
    static const char padding[NLMSG_ALIGNTO];

    text_append(&reply->bytes, data, len);
    text_append(&reply->bytes, padding, NLMSG_ALIGN(len) - len);
    uint32_t total = reply->bytes.len - reply->start;
    if (!reply->bytes.failed)
        memcpy(reply->bytes.data + reply->start, &total, sizeof total);
}

static bool is_dump(const struct reply *reply)
{
    return reply->request.nlmsg_flags & NLM_F_DUMP;
}

static void begin(struct reply *reply, int type, const void *body, size_t len)
{
    struct nlmsghdr header = {
        .nlmsg_type = type,
        .nlmsg_flags = is_dump(reply) && type != NLMSG_ERROR ? NLM_F_MULTI : 0,
        .nlmsg_seq = reply->request.nlmsg_seq,
        .nlmsg_pid = netlink_of(reply->socket)->port_id,
    };
    reply->start = reply->bytes.len;
    append(reply, &header, sizeof header);
    append(reply, body, len);
}

static void attribute(struct reply *reply, int type, const void *data, size_t len)
{
    append(reply, &(struct rtattr){RTA_LENGTH(len), type}, sizeof(struct rtattr));
    append(reply, data, len);
}

static void attribute_u32(struct reply *reply, int type, uint32_t value)
{
    attribute(reply, type, &value, sizeof value);
}

void netlink_deliver(struct socket *socket, void *bytes, size_t len)
{
    struct io from = io_local(bytes, len);
    struct packet *packet;

    if (packet_new(&from, len, &packet)) {
        socket_fail(socket, ENOBUFS);
        return;
    }
    packet->from = (struct address){sizeof(struct sockaddr_nl), .netlink = {AF_NETLINK}};
    packet_offer(socket, packet);
}

/* Queues what has been built as one datagram. */
static void flush(struct reply *reply)
{
    if (reply->bytes.failed)
        socket_fail(reply->socket, ENOBUFS);
    else
        netlink_deliver(reply->socket, reply->bytes.data, reply->bytes.len);
    text_release(&reply->bytes);
    reply->bytes = (struct text){0};
}

static void add_link(struct reply *reply, const struct interface *interface)
{
    uint8_t broadcast[sizeof interface->hardware_address];
    struct ifinfomsg body = {
        .ifi_type = interface->hardware_type,
        .ifi_index = interface->index,
        .ifi_flags = interface->flags | IFF_LOWER_UP,
    };

    memset(broadcast, interface->loopback ? 0 : 0xff, sizeof broadcast);
    begin(reply, RTM_NEWLINK, &body, sizeof body);
    attribute(reply, IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
    attribute_u32(reply, IFLA_MTU, interface->mtu);
    attribute_u32(reply, IFLA_TXQLEN, 0);
    attribute(reply, IFLA_OPERSTATE, &(uint8_t){interface->loopback ? IF_OPER_UNKNOWN : IF_OPER_UP},
              1);
    attribute(reply, IFLA_ADDRESS, interface->hardware_address, sizeof broadcast);
    attribute(reply, IFLA_BROADCAST, broadcast, sizeof broadcast);
}

static void add_addresses(struct reply *reply, const struct interface *interface, int family)
{
    struct ifaddrmsg body = {AF_INET, interface->prefix, IFA_F_PERMANENT,
                             interface->loopback ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE,
                             interface->index};

    if (family != AF_INET6) {
        begin(reply, RTM_NEWADDR, &body, sizeof body);
        attribute_u32(reply, IFA_ADDRESS, htonl(interface->v4));
        attribute_u32(reply, IFA_LOCAL, htonl(interface->v4));
        if (!interface->loopback)
            attribute_u32(reply, IFA_BROADCAST, htonl(interface_broadcast(interface)));
        attribute(reply, IFA_LABEL, interface->name, strlen(interface->name) + 1);
    }
    if (family != AF_INET && interface->loopback) {
        body.ifa_family = AF_INET6;
        body.ifa_prefixlen = 128;
        begin(reply, RTM_NEWADDR, &body, sizeof body);
        attribute(reply, IFA_ADDRESS, &in6addr_loopback, sizeof in6addr_loopback);
    }
}

static void add_default_route(struct reply *reply, const struct interface *interface)
{
    struct rtmsg body = {.rtm_family = AF_INET,
                         .rtm_table = RT_TABLE_MAIN,
                         .rtm_protocol = RTPROT_BOOT,
                         .rtm_type = RTN_UNICAST};

    begin(reply, RTM_NEWROUTE, &body, sizeof body);
    attribute_u32(reply, RTA_GATEWAY, htonl(surroundings.gateway));
    attribute_u32(reply, RTA_OIF, interface->index);
}

static void dump(struct reply *reply, int family)
{
    int type = reply->request.nlmsg_type;

    interfaces_for_each(interface) {
        if (type == RTM_GETLINK)
            add_link(reply, interface);
        else if (type == RTM_GETADDR)
            add_addresses(reply, interface, family);
        else if (type == RTM_GETROUTE && family != AF_INET6 && !interface->loopback)
            add_default_route(reply, interface);
    }
    if (reply->bytes.len)
        flush(reply);
    begin(reply, NLMSG_DONE, &(int){0}, sizeof(int));
    flush(reply);
}

static int get_link(struct reply *reply, struct cursor body)
{
    struct ifinfomsg wanted;
    struct rtattr header;
    char name[IFNAMSIZ] = "";

    cursor_copy(&body, &wanted, sizeof wanted);
    while (cursor_copy(&body, &header, sizeof header)) {
        struct cursor value = cursor_split(&body, RTA_ALIGN(header.rta_len) - sizeof header);
        if (header.rta_type == IFLA_IFNAME && !value.failed)
            cursor_copy(&value, name, MIN(cursor_left(&value), sizeof name - 1));
    }
    if (wanted.ifi_index <= 0 && !name[0])
        return -EINVAL;

    const struct interface *interface =
        wanted.ifi_index > 0 ? interface_by_index(wanted.ifi_index) : interface_by_name(name);
    if (!interface)
        return -ENODEV;
    add_link(reply, interface);
    flush(reply);
    return 0;
}

static void serve(struct socket *socket, struct nlmsghdr request, struct cursor body)
{
    struct reply reply = {.socket = socket, .request = request};
    int type = request.nlmsg_type, error = 0;

    if (!(request.nlmsg_flags & NLM_F_REQUEST) || type < NLMSG_MIN_TYPE) {
        error = 0;
    } else if (socket->protocol == NETLINK_SOCK_DIAG) {
        error = -ENOENT; /* as without the modules, so that ss turns to /proc/net */
    } else if (type > RTM_MAX) {
        error = -EOPNOTSUPP;
    } else if (type % 4 != RTM_GETLINK % 4) { /* types come in fours: new, delete, get, set */
        error = -EPERM;
    } else if (is_dump(&reply)) {
        dump(&reply, cursor_u8(&body));
        return;
    } else {
        error = type == RTM_GETLINK ? get_link(&reply, body) : -EOPNOTSUPP;
    }

    if (error || (request.nlmsg_flags & NLM_F_ACK)) {
        begin(&reply, NLMSG_ERROR, &(struct nlmsgerr){error, request}, sizeof(struct nlmsgerr));
        flush(&reply);
    }
}

static bool port_id_taken(uint32_t port_id)
{
    list_for_each(socket, &all_sockets, struct socket, link)
        if (socket->domain == AF_NETLINK && netlink_of(socket)->port_id == port_id)
            return true;
    return false;
}

static void autobind(struct netlink_socket *netlink)
{
    static uint32_t next_spare = -4096;

    for (uint32_t id = caller->ids->pid; !netlink->port_id; id = --next_spare)
        if (!port_id_taken(id))
            netlink->port_id = id;
}

static bool is_valid(const struct address *address)
{
    return address->len >= sizeof address->netlink && address->family == AF_NETLINK;
}

static int netlink_bind(struct socket *socket, const struct address *address)
{
    struct netlink_socket *netlink = netlink_of(socket);
    uint32_t wanted = address->netlink.nl_pid;

    if (!is_valid(address) || (netlink->port_id && wanted != netlink->port_id))
        return -EINVAL;
    if (wanted && !netlink->port_id && port_id_taken(wanted))
        return -EADDRINUSE;
    netlink->port_id = wanted;
    netlink->groups = address->netlink.nl_groups;
    autobind(netlink);
    return 0;
}

int netlink_set_membership(struct socket *socket, unsigned group, bool member)
{
    uint32_t *groups = &netlink_of(socket)->groups;
    uint32_t bit = group - 1 < 32 ? 1U << (group - 1) : 0; /* an address shows only these */

    if (!group || group > RTNLGRP_MAX)
        return -EINVAL;
    *groups = member ? *groups | bit : *groups & ~bit;
    return 0;
}

/* The kernel is the only destination. */
static int netlink_connect(struct socket *socket, const struct address *address)
{
    if (address->len >= sizeof address->family && address->family == AF_UNSPEC)
        return 0;
    if (!is_valid(address))
        return -EINVAL;
    if (address->netlink.nl_pid || address->netlink.nl_groups)
        return -EPERM;
    autobind(netlink_of(socket));
    return 0;
}

static int netlink_name(struct socket *socket, bool of_peer, struct address *out)
{
    *out = (struct address){sizeof out->netlink, .netlink = {AF_NETLINK}};
    if (!of_peer) {
        out->netlink.nl_pid = netlink_of(socket)->port_id;
        out->netlink.nl_groups = netlink_of(socket)->groups;
    }
    return 0;
}

static long netlink_send(struct socket *socket, struct message *message)
{
    AUTO_PACKET struct packet *packet = NULL;
    size_t len = message->data->left;

    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (len > NET_BUFFER_DEFAULT)
        return -EMSGSIZE;
    int error = message->address ? netlink_connect(socket, message->address) : 0;
    error = error ?: packet_new(message->data, len, &packet);
    if (error)
        return error;
    autobind(netlink_of(socket));

    struct cursor requests = cursor_over(packet->data, len);
    struct nlmsghdr header;
    while (cursor_copy(&requests, &header, sizeof header)) {
        struct cursor body = cursor_split(&requests, header.nlmsg_len - sizeof header);
        if (body.failed)
            break;
        serve(socket, header, body);
        cursor_take(&requests, NLMSG_ALIGN(header.nlmsg_len) - header.nlmsg_len);
    }
    return (long)len;
}

static long netlink_receive(struct socket *socket, struct message *message)
{
    return message->flags & MSG_OOB ? -EOPNOTSUPP : packet_receive(socket, message, NULL);
}

static const struct socket_ops netlink_ops = {
    .bind = netlink_bind,
    .connect = netlink_connect,
    .name = netlink_name,
    .send = netlink_send,
    .receive = netlink_receive,
    .poll = packets_poll,
};

int netlink_create(int type, int protocol, struct socket **out)
{
    if (type != SOCK_RAW && type != SOCK_DGRAM)
        return -ESOCKTNOSUPPORT;
    if (protocol != NETLINK_ROUTE && protocol != NETLINK_SOCK_DIAG)
        return -EPROTONOSUPPORT;
    *out = socket_new(sizeof(struct netlink_socket), &netlink_ops, AF_NETLINK, type, protocol);
    return *out ? 0 : -ENOMEM;
}
