/*
 * One request and its response, in either version of HTTP: what is allowed, and what is changed.
 * Nothing reaches a server but a request that is EXCHANGE_ALLOWED, as this has left it. Where the
 * origin has secrets, nothing reaches the guest but a response that this has prepared.
 */
#pragma once

#include "base/list.h"
#include "base/timer.h"
#include "helpers/http/exchange/judge.h"
#include "helpers/http/exchange/message.h"
#include "helpers/http/exchange/range.h"

/* Zero it, and set `origin` and `wake`. */
struct exchange {
    const struct origin *origin;
    struct timer *wake; /* is armed when something has changed, other than by a call below */

    enum {
        EXCHANGE_NEW,
        EXCHANGE_ASKING, /* the user */
        EXCHANGE_ALLOWED,
        EXCHANGE_REFUSED, /* `response` is whole, and is our own */
    } state;
    struct message request, response;
    struct judgement judgement;

    /* Private. */
    struct range range;
    bool is_rpc;
    struct list asking;
    uint64_t question;
};

/* The request's head has come. */
void exchange_begin(struct exchange *exchange);
/* A head of the response has. It may be refused instead. `has_body` is false where none can come.
 */
void exchange_respond(struct exchange *exchange, bool has_body);
/* The response has ended, with whatever trailers it has. */
void exchange_end(struct exchange *exchange);
/* Refuses it, and tells the user. The response is of use only if none has been begun. */
void exchange_fail(struct exchange *exchange, enum fault fault);
/* Leaves it new. */
void exchange_release(struct exchange *exchange);

bool exchange_is(const struct exchange *exchange, const char *method);

/* For HTTP_ANSWER. */
void exchange_answered(const struct net_report *question, int error);
