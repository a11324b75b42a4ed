/* Unix sockets: stream, datagram and sequenced-packet. */
#pragma once

#include "base/hash.h"
#include "netstack-shim/core/socket.h"

struct unix_socket {
    struct socket socket;
    struct address name, peer_name; /* `len` is 0 for none; the peer leaves its name as it closes */
    struct path node;               /* owned: where it is bound in the file system */
    struct hash_node by_name;       /* if `owns_abstract_name` */
    bool owns_abstract_name;
    struct ucred peer_creds; /* a listener keeps its own here, for those who connect */

    /* Woken when a full backlog or datagram queue drains, or when the socket goes away. */
    struct wait_queue room;
    /* The datagram sockets that are connected to this one. */
    struct list clients, client_link;

    /* For rights.c. */
    struct list flight_link;
    unsigned in_flight, outside_refs;
};

static inline struct unix_socket *unix_of(struct socket *socket)
{
    return container_of(socket, struct unix_socket, socket);
}

MUST_CHECK int unix_create(int type, int protocol, struct socket **out);
void unix_pair(struct socket *a, struct socket *b);
/* SO_PEERCRED, of a socket of any family. */
struct ucred unix_peer_creds(struct socket *socket);
