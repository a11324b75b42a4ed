/* Outbound TCP connections, from the sentry's request until the sentry has the descriptor. */
#pragma once

#include "helpers/net/policy.h"

/* For an attempt that has been admitted. NET_CONNECTED follows, unless this fails. */
MUST_CHECK int connection_start(uint64_t id, const struct attempt *attempt);
void connection_answered(const struct net_report *question, int error);
/* Takes the client's next bytes. Once they have passed, sets `*fd` to what the sentry gets. */
MUST_CHECK int connection_opening(uint64_t id, const void *bytes, size_t len, bool last, int *fd);
void connection_close(uint64_t id);
