/*
 * Sockets. Each family embeds `struct socket` and supplies a table of operations. Nothing here
 * sleeps: an operation that would returns -EAGAIN, and wakes `changed` when it is worth retrying.
 */
#pragma once

#include <linux/netlink.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/endpoint.h"
#include "base/text.h"
#include "netstack-shim/core/options.h"
#include "vfs/core/file.h"
#include "vfs/io/ring.h"

#define READABLE (POLLIN | POLLRDNORM)
#define WRITABLE (POLLOUT | POLLWRNORM | POLLWRBAND)

/* An address as the guest spells it. Bytes past `len` are zero. */
struct address {
    socklen_t len;
    union {
        sa_family_t family;
        struct sockaddr_un un;
        union inet_sockaddr inet;
        struct sockaddr_nl netlink;
        struct sockaddr_storage storage;
    };
};

/* One send or receive. */
struct message {
    struct io *data; /* a stream may be called again with what is left of it */
    int flags;
    struct address *address; /* where to, or receives where from; may be NULL */
    struct text control;     /* as the guest lays it out */

    /* For a receive. */
    size_t control_room;
    int result_flags;
    bool complete; /* MSG_WAITALL must not read on */
};

struct socket;

/* `listen`, `receive_error`, `shutdown`, `queued` and `close` may be empty. */
struct socket_ops {
    int (*bind)(struct socket *socket, const struct address *address);
    /* -EINPROGRESS or -EALREADY: under way, so wait for POLLOUT and call again. */
    int (*connect)(struct socket *socket, const struct address *address);
    int (*listen)(struct socket *socket);
    /* A connection that has been reset has no peer, but still fills in who that was. */
    int (*name)(struct socket *socket, bool of_peer, struct address *out);
    long (*send)(struct socket *socket, struct message *message);
    long (*receive)(struct socket *socket, struct message *message);
    long (*receive_error)(struct socket *socket, struct message *message); /* MSG_ERRQUEUE */
    int (*shutdown)(struct socket *socket, unsigned directions);
    unsigned (*poll)(struct socket *socket);
    /* What SIOCINQ, or else SIOCOUTQ, reports. */
    long (*queued)(struct socket *socket, bool incoming);
    /* The listener's backlog has room again. Comes with `listen`. */
    void (*admit)(struct socket *listener);
    /* Lets go of all that the family added. socket.c then frees the memory. */
    void (*close)(struct socket *socket);
    /*
     * Its streams behave as over a network: each end has a buffer, and a writer hears of room only
     * once it has run out. Otherwise bytes count against the writer, who hears of each read.
     */
    bool has_window;
};

enum socket_state {
    SOCKET_IDLE,
    SOCKET_LISTENING,
    SOCKET_CONNECTING,
    SOCKET_CONNECTED,
    SOCKET_CLOSED, /* TCP: it was connected, or tried to be */
};

enum {
    SHUT_RECEIVE = 1 << 0,
    SHUT_SEND = 1 << 1,
    SHUT_BOTH = SHUT_RECEIVE | SHUT_SEND,
};

/* Out-of-band data: one byte, which keeps its place in the stream. */
struct urgent {
    enum {
        URGENT_NONE,
        URGENT_UNREAD,
        URGENT_READ
    } state;
    uint64_t position;
};

struct socket {
    struct file file;
    const struct socket_ops *ops;
    struct wait_queue changed;
    struct list link; /* on `all_sockets` */
    int domain, type, protocol;
    enum socket_state state;
    unsigned shut;
    int error; /* a positive errno, reported once */
    struct socket_options options;
    struct socket *peer;  /* inside the sandbox; NULL once that has closed */
    bool peer_is_outside; /* so `bytes` holds only what has been read ahead from the host */

    /* What has arrived: see stream.h and packet.h. */
    struct ring bytes;
    struct urgent urgent;
    bool starved; /* a writer is waiting to hear of room in the peer's `bytes` */
    struct list packets;
    size_t packet_count, packet_cost;
    struct list sent; /* its packets that others have yet to read */
    size_t sent_cost;

    struct list errors; /* the error queue */
    unsigned error_count;
    nanos last_arrival; /* of the last datagram received, for SIOCGSTAMP; or 0 */

    /* A listener holds a reference to each connection in its backlog. */
    struct list backlog, backlog_link;
    unsigned backlog_count, backlog_max;
};

extern struct list all_sockets;

struct socket *socket_from_file(struct file *file); /* NULL if it is no socket */

MUST_CHECK int socket_listen(struct socket *socket, int backlog);
/* The oldest connection in the backlog, which keeps it until socket_accepted. */
MUST_CHECK int socket_next_connection(struct socket *listener, struct socket **out);
/* Who connected, even if they have since reset the connection. */
struct address socket_peer_at_accept(struct socket *connection);
void socket_accepted(struct socket *listener, struct socket *connection);

/* One attempt. A datagram's receive returns its whole length under MSG_TRUNC. */
MUST_CHECK long socket_send(struct socket *socket, struct message *message);
MUST_CHECK long socket_receive(struct socket *socket, struct message *message);

/* For the families. */

/* `size` is that of the family's struct, which starts with the socket. NULL without memory. */
MUST_CHECK void *socket_new(size_t size, const struct socket_ops *ops, int domain, int type,
                            int protocol);
void socket_put(struct socket *socket);
/* Returns -errno, or 0, and forgets it. */
int socket_take_error(struct socket *socket);
void socket_fail(struct socket *socket, int error);
/* Parks the call, even one that may not block, until `changed` is woken by the warden's reply. */
MUST_CHECK int socket_await_reply(struct socket *socket);
/* The POLL* bits that follow from its error and from what is shut down. */
unsigned socket_poll_state(const struct socket *socket);

bool socket_backlog_full(const struct socket *listener);
void socket_backlog_add(struct socket *listener, struct socket *connection); /* takes it over */
/* Resets the connections that were never accepted. */
void socket_backlog_clear(struct socket *listener);
