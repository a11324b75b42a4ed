/* UDP: to another socket, to the sandbox's resolver, or through a relay to the outside. */
#pragma once

#include "netstack-shim/inet/inet.h"

extern const struct socket_ops udp_ops;

/* Queues a datagram that no socket of the guest's sent, if there is room for it. */
void udp_deliver(struct inet_socket *receiver, struct endpoint from, void *data, size_t len);
/* What an ICMP error from `from` would do. `error` is a positive errno; `data` may be NULL. */
void udp_report(struct inet_socket *sender, struct endpoint from, int error, struct io *data);

/*
 * errors.c
 *
 * The error queue of a UDP socket: under IP_RECVERR, the datagrams that were refused.
 */

bool errors_wanted(struct socket *socket, struct in6_addr peer);
/* Keeps the start of `data`, which may be NULL, if there is room. */
void errors_add(struct socket *socket, struct endpoint peer, int error, struct io *data);
/* A receive with MSG_ERRQUEUE. */
MUST_CHECK long errors_receive(struct socket *socket, struct message *message);
void errors_clear(struct socket *socket);

/*
 * udp_host.c
 *
 * UDP to the outside. cordon-net keeps the host's sockets, and relays: for each destination or, in
 * a container, for the socket's host port. Answers go to udp_deliver, and errors to udp_report.
 */

/* Sends all of `data` as one datagram. The first to a destination waits for the warden. */
MUST_CHECK int udp_host_send(struct inet_socket *owner, struct endpoint to, struct io *data);
/* Takes over `fd`, the relay of the socket's host port. */
MUST_CHECK int udp_host_adopt(struct inet_socket *owner, int fd);
void udp_host_close(struct inet_socket *owner);
/* Writes one datagram to a relay's descriptor. */
MUST_CHECK int udp_host_write(int fd, struct endpoint to, struct io *data);

/*
 * udp_published.c
 *
 * The UDP ports of -p.
 */

/* Takes over the relay's descriptor, which may be -1. */
void udp_publish(uint16_t port, int fd);
/* Sends from that port of the guest's. -ENOENT unless `to` has sent to it from outside. */
MUST_CHECK int udp_published_answer(uint16_t port, struct endpoint to, struct io *data);
