/* The way out of the sandbox, and in. */
#pragma once

#include "warden/services/worker.h"

void serve_net(struct request *request);
/* Starts cordon-net, unless it has been started before. On failure, says why. */
void net_start(void);
/* Lets it send on what the guest had sent, and ends it. */
void net_finish(void);
extern struct worker net_worker;

/* If the sandbox is a container, tells the sentry of the network that its engine has set up. */
void net_describe_container(void);
