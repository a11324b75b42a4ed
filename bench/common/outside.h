/* The far end of the network benchmarks: a thread that serves one client on the host's loopback. */
#pragma once

#include <pthread.h>

#include "base/compiler.h"

/* The client's first word says which way the bytes go. Its newline satisfies the name check. */
#define OUTSIDE_DOWNLOAD "get\n"
#define OUTSIDE_UPLOAD   "put\n"
#define OUTSIDE_BLOCK    (64 * KIB)

struct outside_server {
    int listener;
    uint16_t port;
    pthread_t thread;
};

void outside_start(struct outside_server *server);
/* The client, if there was one, must have ended. */
void outside_stop(struct outside_server *server);
