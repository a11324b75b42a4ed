/*
 * Copies between a host's TCP socket and a socket pair whose other end the sentry holds, for as
 * long as the sentry may not have the socket itself. A relay buffers nothing: it peeks, sends, and
 * only then takes what was sent.
 */
#pragma once

#include "abi/warden/net.h"

/*
 * Relays only what the server says. `fd` stays the caller's. `*sentry_end` is the caller's to pass
 * on and close. `id` is the connection's, for NET_BROKEN. NULL without the means.
 */
MUST_CHECK struct relay *relay_incoming(int fd, uint64_t id, int *sentry_end);
void relay_stop(struct relay *relay);

/*
 * Takes over `fd`, and returns what the sentry gets for it: `fd` itself or, under --net-rate, the
 * end of a relay that lasts as long as the connection. -errno on failure.
 */
MUST_CHECK int relay_for_sentry(int fd, uint64_t id);

/* The run is over: sends on what the guest had written. */
void relays_flush(void);
