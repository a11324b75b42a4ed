/* This process's IPv4 network: the interface of its default route, or else its first. */
#pragma once

#include "base/compiler.h"

/* Addresses are in host order, and 0 for none. */
struct host_network {
    uint32_t v4, prefix, gateway;
    uint32_t first_unprivileged_port;
};

struct host_network host_network(void);
