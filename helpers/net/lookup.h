/* The host's resolver, kept off the event loop: getaddrinfo runs in short-lived threads. */
#pragma once

#include "abi/warden/net.h"

#define ADDRESSES_MAX 16

struct addresses {
    size_t count;
    struct in6_addr ips[ADDRESSES_MAX];
};

/* `found` is empty if the name does not resolve. The look-up is over, and must not be cancelled. */
typedef void lookup_done(void *context, const struct addresses *found);
typedef void lookup_job(void *context, const char *name);

/* `done` is called later, by another thread that holds the loop's lock. NULL without the means. */
MUST_CHECK struct lookup *lookup_start(const char *name, lookup_done *done, void *context);
/* The same, but in place of finding addresses that thread calls `job`, without the lock. */
MUST_CHECK struct lookup *lookup_run(const char *name, lookup_job *job, lookup_done *done,
                                     void *context);
void lookup_cancel(struct lookup *lookup);
