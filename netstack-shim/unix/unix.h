/* Unix sockets: stream, datagram and sequenced-packet. */
#pragma once

#include "base/cursor.h"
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

/*
 * names.c
 *
 * The names of Unix sockets: paths in the file system, and abstract ones.
 */

MUST_CHECK int unix_bind(struct socket *socket, const struct address *address);
/* Gives an unnamed socket an abstract name, if SO_PASSCRED asks for one. */
MUST_CHECK int unix_name_for_creds(struct socket *socket);
void unix_unbind(struct socket *socket);

/* The socket of this type that is bound to `address`, borrowed. */
MUST_CHECK int unix_find(const struct address *address, int type, struct socket **out);

/*
 * rights.c
 *
 * Descriptors in flight (SCM_RIGHTS), and collecting the sockets that only hold each other.
 */

struct rights;

/* Adds the caller's files that `fds` lists to `*rights`, which may be NULL. */
MUST_CHECK int rights_add(struct rights **rights, struct cursor fds);
/* Installs as many of the files as the message has room for. */
void rights_receive(const struct rights *rights, struct message *message);
void rights_free(struct rights *rights); /* accepts NULL */

/* A Unix socket has closed, which may have left others unreachable. */
void rights_collect_soon(void);

/*
 * transfer.c
 *
 * Sending and receiving on Unix sockets, with descriptors and credentials.
 */

MUST_CHECK long unix_stream_send(struct socket *socket, struct message *message);
MUST_CHECK long unix_stream_receive(struct socket *socket, struct message *message);

/* These serve SOCK_SEQPACKET too. */
MUST_CHECK long unix_datagram_send(struct socket *socket, struct message *message);
MUST_CHECK long unix_datagram_receive(struct socket *socket, struct message *message);
unsigned unix_datagram_poll(struct socket *socket);
long unix_datagram_queued(struct socket *socket, bool incoming);

/* A datagram socket that is connected takes nothing from others. */
bool unix_accepts_from(const struct socket *receiver, const struct socket *sender);
/* Wakes those who wait for room in the socket's backlog or queue. */
void unix_wake_senders(struct socket *receiver);

/*
 * ssh_agent.c
 *
 * For --ssh-agent, while the guest's tree is built.
 */

MUST_CHECK int ssh_agent_listen(void);
