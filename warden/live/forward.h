/* Passes clients' requests to the sentry and its replies back, by abi/warden/live.h. */
#pragma once

#include "warden/live/connection.h"
#include "warden/services/link.h"

void forward_request(struct connection *connection);
void forward_reply(const struct request *request);
