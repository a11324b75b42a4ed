/*
 * The sandbox's name server. It gives each allowed name a synthetic address, which stands for that
 * name for the rest of the run. The host's resolver hears of a name only when the guest connects,
 * or asks for its MX, SRV or TXT records.
 */
#pragma once

#include "netstack-shim/core/socket.h"
#include "netstack-shim/dns/dns.h"

#define RESOLVER_V4   0x7f00000b /* as in Docker */
#define RESOLVER_TEXT "127.0.0.11"

struct endpoint resolver_endpoint(void);

/* Zero it, and set the first two. */
struct resolver_client {
    void (*answered)(struct resolver_client *client, void *answer, size_t len);
    size_t answer_max; /* a longer one is truncated */
    struct list questions;
};

/* False if the message gets no answer. The answer may come before this returns. */
bool resolver_ask(struct resolver_client *client, const void *message, size_t len);
/* It gets no more answers. */
void resolver_forget(struct resolver_client *client);
/* Takes over the server's end of a TCP connection. */
void resolver_serve_stream(struct socket *socket);

/* A request about `to`, which goes by the name that its address stands for, if any. */
struct net_request resolver_request(enum net_operation operation, uint64_t id, struct endpoint to);
