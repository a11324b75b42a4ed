/* Passes clients' requests to the sentry and its replies back, by base/live_protocol.h. */
#pragma once

#include "warden/link.h"
#include "warden/live/connection.h"

void forward_request(struct connection *connection);
void forward_reply(const struct request *request);
