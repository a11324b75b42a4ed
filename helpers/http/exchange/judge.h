/* What the rules make of one request. */
#pragma once

#include "helpers/http/exchange/head.h"
#include "helpers/net/check.h"

/* Where a connection leads. */
struct origin {
    struct attempt attempt;
    char verified[HOST_NAME_BYTES]; /* the name or address in the server's certificate, or empty */
    uint64_t secrets;               /* a bit for each --secret that is meant for that */
};

struct judgement {
    struct verdict verdict;
    struct attempt subject; /* the request, for the warden. For CONNECT it has the target */
    bool is_watched;        /* it is intercepted, or an HTTP rule has a say in it */
    bool may_ask;           /* if the user allows the subject, nothing else stands in its way */
};

/* If an HTTP rule has a say, the request's path is left in normal form. */
void judge_request(const struct origin *origin, struct head *request, struct judgement *out);
