/*
 * Queues of datagrams. On a Unix stream socket a packet has no data: it marks the stretch of the
 * stream that its descriptors and credentials came with.
 */
#pragma once

#include "netstack-shim/core/socket.h"

struct packet {
    struct list link;      /* on its receiver's `packets` */
    struct list sent_link; /* on `sender->sent` */
    struct socket *sender; /* whose send buffer it takes up; may be NULL */
    struct address from;
    nanos arrived;                             /* by the real-time clock */
    void (*destructor)(struct packet *packet); /* for what its family added; may be NULL */

    /* Unix */
    struct rights *rights; /* owned, or NULL */
    struct ucred creds;    /* none if the pid is 0 */
    uint64_t start, end;

    /* UDP */
    struct endpoint to;
    int interface, hop_limit, traffic_class;

    size_t len;
    char data[];
};

/* Takes the next `len` bytes of `from`. -ENOBUFS or -EFAULT. */
MUST_CHECK int packet_new(struct io *from, size_t len, struct packet **out);
void packet_free(struct packet *packet); /* of one that is not queued; accepts NULL */

static inline void packet_free_at(struct packet **packet)
{
    packet_free(*packet);
}
#define AUTO_PACKET CLEANUP(packet_free_at)

/* Takes over `packet`. `sender` may be NULL. */
void packet_deliver(struct socket *receiver, struct packet *packet, struct socket *sender);
/* The same, but drops the packet if the receive buffer is full. */
void packet_offer(struct socket *receiver, struct packet *packet);
struct packet *packet_first(const struct socket *socket);
void packet_drop(struct socket *receiver, struct packet *packet);

/*
 * Receives the first packet; `describe`, unless it is NULL, adds the family's control messages.
 * Without a packet, gives the socket's error, the end of the file, or -EAGAIN.
 */
MUST_CHECK long packet_receive(struct socket *socket, struct message *message,
                               void (*describe)(struct socket *socket, struct packet *packet,
                                                struct message *message));

/* For sockets that are always writable. */
unsigned packets_poll(struct socket *socket);
void packets_clear(struct socket *receiver);
void packets_disown(struct socket *sender);
