/* The host's sockets that hold a container's ports: see abi/warden/net.h. */
#pragma once

#include "abi/warden/net.h"
#include "warden/services/link.h"

/* Serves NET_BIND, NET_LISTEN and NET_UNBIND. Only a container may ask. */
void twins_serve(const struct request *request, const struct net_request *asked);
/* The run is over: sends on the datagrams that the guest had sent. */
void twins_flush(void);

/* The warden's own network, as a container is to see it. */
struct surroundings surroundings_find(void);
