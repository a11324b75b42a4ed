/*
 * A connection to a proxy that cannot be handed over, since it is under TLS or its HTTP must be
 * rewritten. A bridge keeps it, and copies between it and a socket pair. The pair's other end
 * stands for the connection, and the bridge lasts as long as that.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/text.h"

/*
 * Rewrites what crosses. Each function gets the next bytes, or none at the end of the stream, and
 * appends what is to be sent on. False closes the bridge: at once for a request, and for a response
 * when that has been sent.
 */
struct rewriter {
    bool (*request)(struct rewriter *rewriter, const char *bytes, size_t len, struct text *out);
    bool (*response)(struct rewriter *rewriter, const char *bytes, size_t len, struct text *out);
    void (*release)(struct rewriter *rewriter);
    struct bridge *bridge;
};

/* Takes over all three, of which `ssl` and `rewriter` may be NULL. Returns the end, or -errno. */
MUST_CHECK int bridge_start(int fd, SSL *ssl, struct rewriter *rewriter);
void bridge_stop(struct bridge *bridge);

/* The run is over: sends on what the guest had written. */
void bridges_flush(void);
