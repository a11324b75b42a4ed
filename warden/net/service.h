/* The way out of the sandbox, and in. */
#pragma once

#include "warden/services/service.h"

extern const struct service net_service;
void serve_net(struct request *request);

/* If the sandbox is a container, tells the sentry of the network that its engine has set up. */
void net_describe_container(void);
