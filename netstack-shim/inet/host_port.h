/*
 * In a container, the sandbox shares the warden's network. Each UDP socket, and each TCP socket
 * that binds or listens, has the same port there, which cordon-net keeps, handing on what arrives.
 */
#pragma once

#include "netstack-shim/inet/inet.h"

/* As port_bind does, but first waits for the host's port if the network is shared. */
MUST_CHECK int host_port_bind(struct inet_socket *owner, uint16_t port);
/* These two do nothing to a socket that has none. The first may wait. */
MUST_CHECK int host_port_listen(struct inet_socket *owner);
void host_port_close(struct inet_socket *owner);
