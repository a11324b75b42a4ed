/* The way out of the sandbox, and in. */
#pragma once

#include "warden/services/service.h"

extern const struct service net_service;
void serve_net(struct request *request);
