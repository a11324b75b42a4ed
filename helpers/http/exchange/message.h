/* A request or a response. */
#pragma once

#include "helpers/http/exchange/body.h"
#include "helpers/http/exchange/head.h"

struct message {
    struct head head, trailers;
    struct body body;
};

static inline void message_release(struct message *message)
{
    head_release(&message->head);
    head_release(&message->trailers);
    body_release(&message->body);
}
