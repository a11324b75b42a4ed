/* What the user's rules make of an attempt to reach the outside. Pure functions. */
#pragma once

#include "abi/helpers/net.h"

struct policy {
    struct rule *allow, *deny;
    struct pin *pins;
    size_t allow_count, deny_count, pin_count;
    const struct attempt *approved; /* for policy.c: counts as one more rule in `allow` */
};

/* A verdict on a name that is not resolved yet only says that resolving it is allowed. */
struct verdict policy_judge(const struct policy *given, const struct attempt *attempt);

/* Could a claim on this connection be refused? */
bool policy_checks_claims(const struct policy *policy, const struct attempt *attempt);
