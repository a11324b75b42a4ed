/* What a socket keeps of its options. netstack-shim/options.c sets and gets them. */
#pragma once

#include <sys/socket.h>

#include "base/timer.h"
#include "netstack-shim/core/settings.h"

struct socket_options {
#define OPTION(level, name, rule, min, max, initial) int of_##name;
#include "netstack-shim/core/options.def"
#undef OPTION
    nanos send_timeout, receive_timeout;
    struct linger linger;
    bool send_buffer_chosen;
    int device;                /* SO_BINDTODEVICE, as an interface's index */
    int multicast_device;      /* IP_MULTICAST_IF, likewise */
    uint32_t multicast_source; /* the address that it was chosen by, or 0 */
    bool cubic;                /* TCP_CONGESTION; otherwise Reno */
};

/* A plain option of a socket, by its usual name: `option(socket, SO_REUSEADDR)`. */
#define option(socket, name) ((socket)->options.of_##name)
