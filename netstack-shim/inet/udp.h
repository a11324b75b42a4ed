/* UDP: to another socket, to the sandbox's resolver, or through a relay to the outside. */
#pragma once

#include "netstack-shim/inet/inet.h"

extern const struct socket_ops udp_ops;

/* Queues a datagram that no socket of the guest's sent, if there is room for it. */
void udp_deliver(struct inet_socket *receiver, struct endpoint from, void *data, size_t len);
/* What an ICMP error from `from` would do. `error` is a positive errno; `data` may be NULL. */
void udp_report(struct inet_socket *sender, struct endpoint from, int error, struct io *data);
