/* The way out of the sandbox, and in. */
#pragma once

#include "base/text.h"
#include "warden/services/worker.h"

void serve_net(struct request *request);
/* Starts cordon-net, unless it has been started before. On failure, says why. */
void net_start(void);
/* Lets it send on what the guest had sent, and ends it. */
void net_finish(void);
extern struct worker net_worker;
/* Serves one call from either helper. Returns NULL, or why that must be stopped. */
const char *net_take_call(int socket, bool from_http);

/* Gives cordon-http an order with a file, starting it if need be. Lends its channel, or -errno. */
MUST_CHECK int http_order(uint32_t order, const struct text *file);
/* Sets it up, and gives that channel away, for cordon-net. */
MUST_CHECK int http_release_channel(void);
/* Ends it, says why, and returns -errno. */
int http_fail(const char *why);
extern struct watch http_calls;

/* If the sandbox is a container, tells the sentry of the network that its engine has set up. */
void net_describe_container(void);
