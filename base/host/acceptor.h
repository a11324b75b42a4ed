/* Accepts connections from the event loop. While descriptors are short, they wait in the queue. */
#pragma once

#include "base/endpoint.h"
#include "base/loop.h"

/* Zero it, and set `accepted`, which owns a non-blocking `fd`. A Unix socket's `from` is nothing.
 */
struct acceptor {
    void (*accepted)(struct acceptor *acceptor, int fd, struct endpoint from);
    struct watch watch;
    struct timer rest;
};

/* `socket` listens already, and stays the caller's. 0 or -errno. */
MUST_CHECK int acceptor_start(struct acceptor *acceptor, int socket);
void acceptor_stop(struct acceptor *acceptor);
