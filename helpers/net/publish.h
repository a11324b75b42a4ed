/* -p: the warden listens on the host, and passes each connection to the sentry. */
#pragma once

#include "abi/warden/net.h"
#include "base/loop.h"
#include "base/timer.h"

/* `spec` is [ADDRESS:]HOST:GUEST[/tcp]. On failure, says why and returns -errno. */
MUST_CHECK int publish_port(const char *spec);

/* A non-blocking socket of the kind that the TWIN_ flags say, or -errno. */
MUST_CHECK int socket_bound_to(struct endpoint at, uint32_t flags);
struct endpoint socket_own_end(int fd);

/* Zero it, and set `watch.fd` to a bound socket. Its connections go to the sentry. */
struct listener {
    struct watch watch;
    struct timer retry;
    uint16_t guest_port;
};

MUST_CHECK int port_listener_start(struct listener *listener);
void listener_close(struct listener *listener);
