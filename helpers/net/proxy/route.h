/* The user's proxies, and which of them a connection takes. */
#pragma once

#include <openssl/ssl.h>

#include "abi/net/attempt.h"
#include "abi/net/proxy.h"
#include "base/text.h"

#define HTTP_PORT  80
#define HTTPS_PORT 443

/* Takes over the file of ORDER_PROXY. */
MUST_CHECK int route_setup(int fd);

/* By the name or bare address, and the port. NULL if the connection is direct. */
const struct proxy *route_proxy(const struct attempt *attempt);
/* Is this address reached directly after all? */
bool route_is_direct(struct in6_addr ip);

/* "host:port", for the destination. */
void route_put_target(struct text *out, const struct attempt *attempt);
/* The Proxy-Authorization line, if it has credentials. */
void route_put_login(struct text *out, const struct proxy *proxy);
/* A client on `fd` that takes only this proxy's certificate. NULL without the means. */
MUST_CHECK SSL *route_tls_client(const struct proxy *proxy, int fd);
