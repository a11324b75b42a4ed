/*
 * The warden's end of abi/helpers/net.h: it starts cordon-net, and passes messages between that and
 * the sentry. It trusts neither. A reply goes only to the oldest request for the network, and only
 * sockets pass. If the helper dies or breaks the protocol, the network is down for the rest of the
 * run.
 */
#pragma once

#include "abi/helpers/net.h"
#include "warden/plan/options.h"
#include "warden/services/link.h"

/* Queues an order, which waits until the helper has started. Takes over `fd`, which may be -1. */
void net_helper_order(enum net_order type, int status, const void *payload, size_t len, int fd);
/* Does nothing if it has been started before. On failure, says why. */
void net_helper_start(const struct options *options);
/* The sentry gets the helper's reply, if `has_reply`. */
void net_helper_forward(const struct request *request, bool has_reply);
/* Lets the helper send on what the guest had sent, and ends it. */
void net_helper_finish(void);
