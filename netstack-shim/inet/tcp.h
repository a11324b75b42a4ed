/*
 * TCP as a program sees it, with no packets: the peer is another socket (stream.h), or one of the
 * host's (tcp_host.c).
 */
#pragma once

#include "abi/warden/net.h"
#include "netstack-shim/inet/inet.h"

extern const struct socket_ops tcp_ops;

void tcp_set_connected(struct socket *socket);
/* The connection, or the attempt at one, is over. `error` is 0 or a positive errno to report. */
void tcp_set_closed(struct socket *socket, int error);

/* Adds a connection from outside to the backlog of the port's listener. Borrowed, or NULL. */
struct inet_socket *tcp_incoming(struct endpoint from, struct endpoint to);

/*
 * tcp_host.c
 *
 * A TCP connection to the outside: the host descriptor that cordon-net made for one socket.
 *
 * Nothing here waits for the helper. A call that needs its word is parked, and the reply or event
 * changes the socket whether or not that call is still there.
 */

/* Sets `owner->host`. tcp_set_connected or tcp_set_closed follows. */
MUST_CHECK int tcp_host_connect(struct inet_socket *owner, struct endpoint to);
/* Is a reply due? It wakes the socket. */
bool tcp_host_is_asking(const struct tcp_host *host);
void tcp_host_close(struct tcp_host *host); /* and clears `owner->host` */
/* Takes over `fd`, which may be -1. */
void tcp_host_event(uint64_t id, int status, const struct net_event *event, int fd);

/* The rest need the connection to be made. */
MUST_CHECK long tcp_host_send(struct tcp_host *host, struct io *from, int flags);
/*
 * Unless the socket's ring has `wanted` bytes, reads the host's into it, and perhaps more. Returns
 * how many it then has; or 0 at the end, or -errno, if there were none to read.
 */
MUST_CHECK long tcp_host_fetch(struct tcp_host *host, size_t wanted);
/* The guest will send no more. */
void tcp_host_finish(struct tcp_host *host);
unsigned tcp_host_poll(struct tcp_host *host);
size_t tcp_host_available(struct tcp_host *host);
