/* The host's ports that lead in: those of -p, and a container's. See abi/warden/net.h. */
#pragma once

#include "abi/warden/net.h"

/* Serves ORDER_PUBLISH: takes over the socket for the rest of the run. */
MUST_CHECK int port_publish(int fd, uint32_t guest_port);

/* Returns the port's number or -errno. For UDP, sets `*fd` to the sentry's descriptor. */
MUST_CHECK int port_open(const struct net_request *request, int *fd);
MUST_CHECK int port_listen(uint64_t id);
void port_close(uint64_t id);
