/*
 * What the user hears of the network: notices, questions, the report and the audit log. The words
 * are the warden's own. cordon-net supplies only host names, addresses and numbers.
 */
#pragma once

#include "abi/helpers/net.h"
#include "warden/oversight/approval.h"

extern struct topic net_topic, http_topic;

/* Logs it and tells the user. Returns the error for the guest. */
int net_refuse(const struct attempt *attempt, struct verdict verdict);

/* Serves a call of the helper's. Returns its status, -EPROTO, or for CALL_OPEN a descriptor. */
MUST_CHECK int net_serve_call(uint32_t call, const void *payload, size_t len);
