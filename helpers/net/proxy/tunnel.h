/*
 * Asks a proxy for a connection, by HTTP's CONNECT or by SOCKS5 (RFC 1928 and 1929). It reads not
 * one byte past the proxy's answer, since a server may speak first.
 */
#pragma once

#include "helpers/net/proxy/forward.h"

/* A result: it gives no tunnel to that port, but may forward HTTP on a new connection. */
#define TUNNEL_TRY_FORWARDING (-ENOTSUP)

struct tunnel_order {
    const struct proxy *proxy;
    const struct attempt *attempt; /* the proxy gets its address if it is `resolved` */
    bool forwards;                 /* ask for no tunnel */
    proxy_complaint *complain;
    /* Called once, from the event loop, with a socket to own or -errno. The tunnel is then gone. */
    void (*done)(void *context, int result);
    void *context;
};

/* Takes over a new connection to the proxy. NULL without the means. */
MUST_CHECK struct tunnel *tunnel_start(int fd, struct tunnel_order order);
void tunnel_cancel(struct tunnel *tunnel);
