/* Plain HTTP through a proxy that gives no tunnel to the port, as most give none to port 80. */
#pragma once

#include "helpers/net/proxy/route.h"

/* Tells the user of an enum proxy_failure or an HTTP status. Returns the error for the guest. */
typedef int proxy_complaint(const struct attempt *attempt, uint32_t failure);

/* Takes over a new connection to the proxy. Returns one that acts as the server's, or -errno. */
MUST_CHECK int forward_start(int fd, const struct proxy *proxy, const struct attempt *attempt,
                             proxy_complaint *complain);

/* What a status that a proxy gave means. */
uint32_t failure_of_status(unsigned status);
