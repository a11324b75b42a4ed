/* NETLINK_ROUTE, read-only: the links, addresses and routes of interfaces.h. */
#pragma once

#include "netstack-shim/core/socket.h"

MUST_CHECK int netlink_create(int type, int protocol, struct socket **out);
/* Queues a datagram from the kernel, as mq_notify does. */
void netlink_deliver(struct socket *socket, void *bytes, size_t len);
MUST_CHECK int netlink_set_membership(struct socket *socket, unsigned group, bool member);
