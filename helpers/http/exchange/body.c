#include "helpers/http/exchange/body.h"

#include "helpers/http/secrets/scrub.h"

#define RPC_HEADER_BYTES 5 /* flags, and a length in four */

static void advance(struct body *body, size_t len)
{
    body->ready -= len;
    body->position += len;
    queue_drop(&body->bytes, len);
}

static void trim(struct body *body)
{
    if (body->position < body->first)
        advance(body, MIN(body->ready, body->first - body->position));
    if (body->end && body->position >= body->end)
        advance(body, body->ready);
}

static void follow_rpc(struct body *body, const uint8_t *bytes, size_t len)
{
    for (size_t step; len; bytes += step, len -= step) {
        if (body->rpc.left && !body->rpc.header_len) {
            body->rpc.left -= step = MIN(len, body->rpc.left);
        } else {
            step = 1;
            body->rpc.left = body->rpc.header_len ? body->rpc.left << 8 | *bytes : 0;
            body->rpc.header_len = (body->rpc.header_len + 1) % RPC_HEADER_BYTES;
        }
    }
}

/* The last `len` bytes are new. */
static void review(struct body *body, size_t len)
{
    char *bytes = queue_data(&body->bytes);
    size_t total = queue_len(&body->bytes);
    bool is_between_messages = body->is_rpc && !body->rpc.left && !body->rpc.header_len;
    bool has_more = !body->has_ended && !is_between_messages;

    if (body->bytes.failed)
        return;
    if (body->is_scrubbed)
        scrub(bytes, total, total - len, has_more);

    size_t withheld = body->is_scrubbed && has_more ? scrub_last_word(bytes, total) : 0;

    body->ready = MAX(body->ready, total - withheld);
    trim(body);
}

void body_add(struct body *body, const void *bytes, size_t len)
{
    queue_add(&body->bytes, bytes, len);
    if (body->is_rpc)
        follow_rpc(body, bytes, len);
    review(body, len);
}

void body_end(struct body *body)
{
    body->has_ended = !body->bytes.failed;
    review(body, 0);
}

size_t body_ready(const struct body *body)
{
    return body->end ? MIN(body->ready, body->end - MIN(body->position, body->end)) : body->ready;
}

const char *body_data(const struct body *body)
{
    return queue_data(&body->bytes);
}

void body_take(struct body *body, size_t len)
{
    advance(body, len);
    trim(body);
}

void body_release(struct body *body)
{
    queue_release(&body->bytes);
    *body = (struct body){0};
}
