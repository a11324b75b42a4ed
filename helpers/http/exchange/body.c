#include "helpers/http/exchange/body.h"

#include "helpers/http/secrets/scrub.h"

/* An event ends with a newline, and so never waits. A last word waits this long for its end. */
#define PAUSE (50 * MILLISECOND)

static void advance(struct body *body, size_t len)
{
    size_t taken = body->taken + len;

    body->ready -= len;
    body->position += len;
    body->taken = MIN(taken, SCRUB_LOOKS_BACK);
    queue_drop(&body->bytes, taken - body->taken);
}

static void trim(struct body *body)
{
    if (body->position < body->first)
        advance(body, MIN(body->ready, body->first - body->position));
    if (body->end && body->position >= body->end)
        advance(body, body->ready);
}

static void withhold(struct body *body, size_t count)
{
    size_t left = queue_len(&body->bytes) - body->taken;

    body->ready = MAX(body->ready, left - MIN(count, left));
    trim(body);
}

/* The last `len` bytes are new. */
static void review(struct body *body, size_t len)
{
    char *bytes = queue_data(&body->bytes);
    size_t total = queue_len(&body->bytes);

    timer_cancel(&body->pause);
    if (body->bytes.failed)
        return;
    if (body->is_scrubbed)
        scrub(bytes, total, total - len, !body->has_ended);
    withhold(body, body->is_scrubbed && !body->has_ended ? scrub_last_word(bytes, total) : 0);
}

void body_add(struct body *body, const void *bytes, size_t len)
{
    queue_add(&body->bytes, bytes, len);
    review(body, len);
}

void body_end(struct body *body)
{
    body->has_ended = !body->bytes.failed;
    review(body, 0);
}

static void withhold_likely_start(struct body *body)
{
    withhold(body, scrub_likely_start(queue_data(&body->bytes), queue_len(&body->bytes)));
}

void body_cut(struct body *body)
{
    withhold_likely_start(body);
    body->has_ended = true;
}

static void on_pause(struct timer *timer)
{
    struct body *body = container_of(timer, struct body, pause);
    size_t ready = body->ready;

    withhold_likely_start(body);
    if (body->ready != ready)
        timer_arm(body->wake, 0);
}

void body_starve(struct body *body)
{
    body->pause.fire = on_pause;
    if (queue_len(&body->bytes) > body->taken + body->ready && !body->pause.armed)
        timer_arm(&body->pause, time_now() + PAUSE);
}

size_t body_ready(const struct body *body)
{
    return body->end ? MIN(body->ready, body->end - MIN(body->position, body->end)) : body->ready;
}

const char *body_data(const struct body *body)
{
    return queue_data(&body->bytes) + body->taken;
}

void body_take(struct body *body, size_t len)
{
    advance(body, len);
    trim(body);
}

void body_release(struct body *body)
{
    timer_cancel(&body->pause);
    queue_release(&body->bytes);
    *body = (struct body){0};
}
