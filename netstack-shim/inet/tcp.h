/*
 * TCP as a program sees it, with no packets: the peer is another socket (stream.h), or one of the
 * host's (tcp_host.h).
 */
#pragma once

#include "netstack-shim/inet/inet.h"

extern const struct socket_ops tcp_ops;

void tcp_set_connected(struct socket *socket);
/* The connection, or the attempt at one, is over. `error` is 0 or a positive errno to report. */
void tcp_set_closed(struct socket *socket, int error);

/* Adds a connection from outside to the backlog of the port's listener. Borrowed, or NULL. */
struct inet_socket *tcp_incoming(struct endpoint from, struct endpoint to);
