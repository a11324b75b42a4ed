/* One side of a connection: a non-blocking socket, perhaps TLS, and plain text in two queues. */
#pragma once

#include <openssl/ssl.h>

#include "base/loop.h"
#include "helpers/http/stream/queue.h"

/* No more is read once `in` has this much, and no more should be added once `out` has. */
#define WIRE_FULL (128 * KIB)

struct wire {
    struct watch watch;
    SSL *tls; /* or NULL */
    struct queue in, out;
    bool can_read, can_write; /* until a call says otherwise */
    bool has_ended;           /* nothing will be added to `in` */
    bool was_cut;             /* and that was a reset, or TLS that ended without saying so */
    bool is_deaf;             /* it takes no more, so `out` is thrown away */
    bool has_hung_up;         /* the peer has closed both directions */
    bool is_shut;
};

/* Takes over `fd`. `ready` must call wire_note. */
MUST_CHECK int wire_open(struct wire *wire, int fd, void (*ready)(struct watch *, unsigned));
void wire_note(struct wire *wire, unsigned events);
/* May be called again. */
void wire_close(struct wire *wire);

/* What `in` holds is the start of the handshake, which is the caller's to run. */
MUST_CHECK bool wire_start_tls(struct wire *wire, SSL_CTX *context);

/* Each is true if it changed anything. Neither is for a handshake. */
bool wire_fill(struct wire *wire);
bool wire_flush(struct wire *wire);

bool wire_is_flushed(const struct wire *wire);
/* Ends the stream, once it is flushed. TLS says that it is whole only if it `is_whole`. */
void wire_shut(struct wire *wire, bool is_whole);

static inline bool wire_is_full(const struct wire *wire)
{
    return queue_len(&wire->out) >= WIRE_FULL;
}

/* It has ended, and all that it said has been taken. */
static inline bool wire_is_spent(const struct wire *wire)
{
    return wire->has_ended && !queue_len(&wire->in);
}

/* Passes on what `from` has said, unless `to` is full. True if there was any. */
bool wire_copy(struct wire *from, struct wire *to);
