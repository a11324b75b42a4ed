/*
 * The sandbox's name server. It gives each allowed name a synthetic address, which stands for that
 * name for the rest of the run. The host's resolver hears of a name only when the guest connects.
 */
#pragma once

#include "netstack-shim/dns/dns.h"

#define RESOLVER_V4   0x7f00000b /* as in Docker */
#define RESOLVER_TEXT "127.0.0.11"

struct endpoint resolver_endpoint(void);

/* Returns the answer's length, 0 if the message gets none, or a wait for the warden. */
MUST_CHECK long resolver_answer(const void *message, size_t len, uint8_t answer[DNS_MESSAGE_MAX]);

/* A request about `to`, which goes by the name that its address stands for, if any. */
struct net_request resolver_request(enum net_operation operation, uint64_t id, struct endpoint to);
