/* Outbound TCP connections, from the sentry's request until the sentry has the descriptor. */
#pragma once

#include "helpers/net/policy.h"
#include "warden/services/link.h"

/* For an attempt that the gate has admitted. NET_CONNECTED follows, unless this fails. */
MUST_CHECK int connection_start(uint64_t id, const struct attempt *attempt);
/* Serves NET_OPENING, and replies. */
void connection_opening(const struct request *request, const struct net_request *header);
void connection_cancel(uint64_t id);
