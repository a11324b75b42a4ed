/* Binding one of the host's ports: for -p in the warden, and for a container in cordon-net. */
#pragma once

#include "abi/warden/net.h"

/* A non-blocking socket of the kind that the BIND_ flags say, or -errno. */
MUST_CHECK int socket_bound_to(struct endpoint at, uint32_t flags);
