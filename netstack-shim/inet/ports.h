/* Which sockets hold each TCP and UDP port, and which of them a connection or datagram is for. */
#pragma once

#include "netstack-shim/inet/inet.h"

/* Binds to `number`, or to a free ephemeral port if that is 0, at the socket's `local.ip`. */
MUST_CHECK int port_bind(struct inet_socket *inet, uint16_t number);
/* Gives a new connection its listener's port. */
void port_share(struct inet_socket *connection, const struct inet_socket *listener);
void port_release(struct inet_socket *inet);
/* May it listen, given who else holds its port? */
bool port_free_to_listen(struct inet_socket *inet);

/* The listener, or the UDP socket, that fits best. NULL if there is none. */
struct inet_socket *port_find(int protocol, struct endpoint from, struct endpoint to);
/* Is any socket bound there, whether or not it would take what comes? */
bool port_is_held(int protocol, struct endpoint at);
/* Every UDP socket that fits, for a broadcast: the one that follows `after`, or the first. */
struct inet_socket *port_next_match(struct endpoint from, struct endpoint to,
                                    struct inet_socket *after);

/*
 * host_port.c
 *
 * In a container, the sandbox shares the warden's network. Each UDP socket, and each TCP socket
 * that binds or listens, has the same port there, which cordon-net keeps, handing on what arrives.
 */

/* As port_bind does, but first waits for the host's port if the network is shared. */
MUST_CHECK int host_port_bind(struct inet_socket *owner, uint16_t port);
/* These two do nothing to a socket that has none. The first may wait. */
MUST_CHECK int host_port_listen(struct inet_socket *owner);
void host_port_close(struct inet_socket *owner);
