/*
 * Outbound UDP. Whoever holds a UDP socket can send to any address, so the warden keeps it, and the
 * sentry gets one end of a SOCK_SEQPACKET pair, which ignores addresses.
 */
#pragma once

#include "helpers/net/policy.h"

/* For an attempt that the gate has admitted. Returns the sentry's end, to close, or -errno. */
MUST_CHECK int datagrams_start(const struct attempt *attempt);

/* The run is over: sends on what the guest had sent. */
void datagrams_flush(void);
