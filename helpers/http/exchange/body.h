/* A body on its way through, without its framing. It is scrubbed and trimmed as it comes. */
#pragma once

#include "base/timer.h"
#include "helpers/http/stream/queue.h"

/* All zeroes passes everything as it is. */
struct body {
    bool is_scrubbed;
    struct timer *wake;  /* is armed when more becomes ready, other than by a call below */
    uint64_t first, end; /* only these bytes are passed on. An `end` of 0 is none */
    bool has_ended;

    /* Private. `bytes` has some that are taken, then those that are ready, then those withheld. */
    struct queue bytes;
    size_t taken, ready;
    uint64_t position; /* of the first that is ready */
    struct timer pause;
};

void body_add(struct body *body, const void *bytes, size_t len);
void body_end(struct body *body);
/* It ends where nobody meant it to, perhaps within a secret. */
void body_cut(struct body *body);
/* All that the peer has sent so far has been added and taken. */
void body_starve(struct body *body);

size_t body_ready(const struct body *body);
const char *body_data(const struct body *body);
void body_take(struct body *body, size_t len);

static inline bool body_is_spent(const struct body *body)
{
    return body->has_ended && !body_ready(body);
}

/* Leaves it all zeroes. */
void body_release(struct body *body);
