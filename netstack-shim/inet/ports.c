#include "netstack-shim/inet/ports.h"

#include <errno.h>

#include "base/hash.h"
#include "base/heap.h"
#include "base/random.h"
#include "vfs/core/inode.h"

#define EPHEMERAL_COUNT (NET_PORT_LAST - NET_PORT_FIRST + 1)

/* Accepted connections are kept apart, so that they add nothing to the search for a listener. */
struct port {
    struct hash_node node;
    uint32_t key;
    struct list bound, accepted;
};

static struct hash_table ports;

static uint32_t key_of(int protocol, uint16_t number)
{
    return (uint32_t)protocol << 16 | number;
}

static struct port *lookup(uint32_t key)
{
    hash_for_each_match(port, &ports, hash_number(key), struct port, node)
        if (port->key == key)
            return port;
    return NULL;
}

/* Does the socket's local address stand for `ip`, which may itself be a wildcard? */
static bool covers(const struct inet_socket *inet, struct in6_addr ip)
{
    struct in6_addr own = inet->local.ip;

    if (!ip_is_any(own))
        return ip_equal(own, ip);
    if (ip_is_v4(own))
        return ip_is_v4(ip);
    return !ip_is_v4(ip) || !option(&inet->socket, IPV6_V6ONLY);
}

static bool may_share(const struct socket *socket, const struct socket *holder)
{
    if (option(socket, SO_REUSEADDR) && option(holder, SO_REUSEADDR) &&
        holder->state != SOCKET_LISTENING)
        return true;
    return option(socket, SO_REUSEPORT) && option(holder, SO_REUSEPORT) &&
           file_inode(&socket->file)->uid == file_inode(&holder->file)->uid;
}

static bool clashes_with(const struct inet_socket *inet, const struct list *holders)
{
    list_for_each(holder, holders, struct inet_socket, port_link)
        if (holder != inet && (covers(holder, inet->local.ip) || covers(inet, holder->local.ip)) &&
            !may_share(&inet->socket, &holder->socket))
            return true;
    return false;
}

static bool clashes(const struct inet_socket *inet, const struct port *port)
{
    return clashes_with(inet, &port->bound) || clashes_with(inet, &port->accepted);
}

/* 0 if all are taken. */
static uint16_t free_ephemeral(int protocol)
{
    static unsigned next;

    if (!next)
        next = random_u64() % EPHEMERAL_COUNT;
    for (unsigned i = 0; i < EPHEMERAL_COUNT; i++) {
        uint16_t number = NET_PORT_FIRST + next++ % EPHEMERAL_COUNT;
        if (!lookup(key_of(protocol, number)))
            return number;
    }
    return 0;
}

int port_bind(struct inet_socket *inet, uint16_t number)
{
    if (!number && !(number = free_ephemeral(inet->socket.protocol)))
        return -EADDRINUSE;

    uint32_t key = key_of(inet->socket.protocol, number);
    struct port *port = lookup(key);
    if (port && clashes(inet, port))
        return -EADDRINUSE;
    if (!port) {
        port = heap_new(struct port);
        if (!port)
            return -ENOMEM;
        port->key = key;
        hash_insert(&ports, &port->node, hash_number(key));
    }
    list_prepend(&port->bound, &inet->port_link); /* the latest of equals gets the datagram */
    inet->port = port;
    inet->local.port = number;
    return 0;
}

void port_share(struct inet_socket *connection, const struct inet_socket *listener)
{
    connection->port = listener->port;
    list_append(&listener->port->accepted, &connection->port_link);
}

void port_release(struct inet_socket *inet)
{
    struct port *port = TAKE(inet->port);

    host_port_close(inet);
    list_remove(&inet->port_link);
    if (port && list_empty(&port->bound) && list_empty(&port->accepted)) {
        hash_remove(&ports, &port->node);
        heap_free(port);
    }
}

bool port_free_to_listen(struct inet_socket *inet)
{
    return !clashes(inet, inet->port);
}

/* 0 if the socket does not fit; otherwise, the more specific, the higher. */
static unsigned fit(const struct inet_socket *inet, struct endpoint from, struct endpoint to)
{
    const struct socket *socket = &inet->socket;
    bool connected = socket->state == SOCKET_CONNECTED;

    if (!covers(inet, to.ip) || (connected && !endpoint_equal(inet->remote, from)) ||
        (socket->type == SOCK_STREAM && socket->state != SOCKET_LISTENING))
        return 0;
    return 1 + (socket->domain == AF_INET) + 2 * !ip_is_any(inet->local.ip) + 4 * connected;
}

struct inet_socket *port_find(int protocol, struct endpoint from, struct endpoint to)
{
    struct port *port = lookup(key_of(protocol, to.port));
    struct inet_socket *best = NULL;
    uint64_t best_score = 0;

    if (!port)
        return NULL;
    list_for_each(inet, &port->bound, struct inet_socket, port_link) {
        uint64_t score = (uint64_t)fit(inet, from, to) << 32;
        /* Each source draws the same member of an SO_REUSEPORT group every time. */
        if (score && option(&inet->socket, SO_REUSEPORT))
            score |= (uint32_t)hash_bytes(&from.port, sizeof from.port, (uintptr_t)inet);
        if (score > best_score) {
            best = inet;
            best_score = score;
        }
    }
    return best;
}

bool port_is_held(int protocol, struct endpoint at)
{
    struct port *port = lookup(key_of(protocol, at.port));

    if (port)
        list_for_each(inet, &port->bound, struct inet_socket, port_link)
            if (covers(inet, at.ip))
                return true;
    return false;
}

struct inet_socket *port_next_match(struct endpoint from, struct endpoint to,
                                    struct inet_socket *after)
{
    struct port *port = lookup(key_of(IPPROTO_UDP, to.port));
    if (!port)
        return NULL;

    struct inet_socket *inet = after ? list_next(&port->bound, after, port_link)
                                     : list_first(&port->bound, struct inet_socket, port_link);
    while (inet && !fit(inet, from, to))
        inet = list_next(&port->bound, inet, port_link);
    return inet;
}
