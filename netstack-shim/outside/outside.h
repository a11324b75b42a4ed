/* Asking the warden about the world outside the sandbox. */
#pragma once

#include "abi/warden/net.h"

/* May anything enter or leave? The warden is asked once, on first need. */
bool outside_is_open(void);
/* Likewise. Unless the network is shared, this is the sandbox's make-believe one. */
const struct surroundings *outside(void);

/* A request about `to`, which goes by the name that the resolver gave it to, if any. */
struct net_request outside_request(enum net_operation operation, uint64_t id, struct endpoint to);

/*
 * `len` counts the request and what follows it. Returns the reply's length or -errno. `fd`, unless
 * NULL, receives a descriptor or -1.
 */
MUST_CHECK long outside_ask(const struct net_request *request, size_t len, void *reply,
                            size_t reply_size, int *fd);

/* A datagram that the warden has no room for is lost, as in any full queue on the way. */
void outside_post(int fd, void *message, size_t len);
