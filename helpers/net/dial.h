/*
 * Resolving an admitted attempt's name, checking each address, and connecting to one, or to the
 * user's proxy. What comes of a proxy may be one end of a socket pair.
 */
#pragma once

#include "base/loop.h"
#include "base/timer.h"
#include "helpers/net/lookup.h"
#include "helpers/net/policy.h"

/* Zero it, and set `attempt` and `done`. */
struct dial {
    struct attempt attempt;
    /*
     * Called once, with a connected non-blocking socket to own, or -errno. For TCP that is from the
     * event loop; for UDP it may be from dial_start.
     */
    void (*done)(struct dial *dial, int result);

    /* Private to dial.c. */
    struct lookup *lookup;
    const struct proxy *proxy;       /* if there is one, `addresses` are its own */
    const struct proxy *last_resort; /* for when no address answers */
    struct tunnel *tunnel;
    bool forwards;              /* the proxy has refused a tunnel */
    struct addresses found;     /* all that the name has */
    struct addresses addresses; /* to be tried */
    size_t next;
    int error;
    struct watch watch;
    struct timer timer;
};

void dial_start(struct dial *dial);
/* Does nothing to one that is done. */
void dial_cancel(struct dial *dial);

/* Small writes go out at once, since the guest's TCP_NODELAY cannot reach the host's socket. */
void tune_stream(int fd);
