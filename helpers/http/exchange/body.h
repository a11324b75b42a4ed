/* A body on its way through, without its framing. It is scrubbed and trimmed as it comes. */
#pragma once

#include "helpers/http/stream/queue.h"

/* All zeroes passes everything as it is. */
struct body {
    bool is_scrubbed;
    bool is_rpc;         /* it is gRPC's messages, and the end of each is the end of a word */
    uint64_t first, end; /* only these bytes are passed on. An `end` of 0 is none */
    bool has_ended;

    /* Private. `bytes` has those that are ready, and then those that are withheld. */
    struct queue bytes;
    size_t ready;
    uint64_t position; /* of the first that is ready */
    struct {
        uint32_t header_len, left; /* of the last message: what has come, and what has not */
    } rpc;
};

void body_add(struct body *body, const void *bytes, size_t len);
void body_end(struct body *body);

size_t body_ready(const struct body *body);
const char *body_data(const struct body *body);
void body_take(struct body *body, size_t len);

static inline bool body_withholds(const struct body *body)
{
    return queue_len(&body->bytes) > body->ready;
}

static inline bool body_is_spent(const struct body *body)
{
    return body->has_ended && !body_ready(body);
}

/* Leaves it all zeroes. */
void body_release(struct body *body);
