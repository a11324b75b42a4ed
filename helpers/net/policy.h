/* What the user's rules make of an attempt to reach the outside. Pure functions. */
#pragma once

#include "abi/helpers/net.h"

struct policy {
    struct rule *allow, *deny, *secret_hosts;
    struct pin *pins;
    size_t allow_count, deny_count, secret_count, pin_count;

    /* For policy.c. */
    const struct attempt *approved;     /* counts as one more rule in `allow` */
    const struct request_line *request; /* NULL while each request has yet to be judged */
};

/* A verdict on a name that is not resolved yet only says that resolving it is allowed. */
struct verdict policy_judge(const struct policy *given, const struct attempt *attempt);

/* The same for one request on the connection. */
struct verdict policy_judge_request(const struct policy *given, const struct attempt *attempt,
                                    const struct request_line *request);
/* The same if nobody were to read what is said on it. */
struct verdict policy_judge_unread(const struct policy *policy, const struct attempt *attempt);
bool policy_allows_unread(const struct policy *policy, const struct attempt *attempt);
/* A bit for each --secret that is meant for this name or address, and port. */
uint64_t policy_secrets(const struct policy *policy, const char *host, uint16_t port);

/* Could a claim on this connection be refused, or lead to a secret? */
bool policy_checks_claims(const struct policy *policy, const struct attempt *attempt);
