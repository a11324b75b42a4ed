/*
 * UDP to the outside. cordon-net keeps the host's sockets, and relays: for each destination or, in
 * a container, for the socket's host port. Answers go to udp_deliver, and errors to udp_report.
 */
#pragma once

#include "netstack-shim/inet/inet.h"

/* Sends all of `data` as one datagram. The first to a destination waits for the warden. */
MUST_CHECK int udp_host_send(struct inet_socket *owner, struct endpoint to, struct io *data);
/* Takes over `fd`, the relay of the socket's host port. */
MUST_CHECK int udp_host_adopt(struct inet_socket *owner, int fd);
void udp_host_close(struct inet_socket *owner);
