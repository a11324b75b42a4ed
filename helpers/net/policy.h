/* What the user's rules make of an attempt to reach the outside. Pure functions. */
#pragma once

#include "helpers/net/rule.h"

/* An address that the user gave a name: --add-host, or the host's own loopback. */
struct pin {
    char name[HOST_NAME_BYTES];
    struct in6_addr ip;
};

struct policy {
    struct rule *allow, *deny;
    struct pin *pins;
    size_t allow_count, deny_count, pin_count;
    const struct attempt *approved; /* for policy.c: counts as one more rule in `allow` */
};

struct attempt {
    enum {
        ATTEMPT_LOOKUP,
        ATTEMPT_TCP,
        ATTEMPT_UDP,
    } kind;
    char name[HOST_NAME_BYTES]; /* normalised; empty for a bare address */
    struct endpoint to;
    bool resolved; /* `to.ip` is known: always so for a bare address */
    bool approved; /* by the user, as if --allow had its name or bare address, and its port */
    /* The TLS server name or HTTP host, normalised or an address, once the client has sent one. */
    const char *claim;
};

struct verdict {
    enum {
        VERDICT_ALLOWED,
        VERDICT_DENIED,          /* by `rule` */
        VERDICT_NO_RULE,         /* for the claim if there is one, else for the name or address */
        VERDICT_NO_ADDRESS_RULE, /* the name is allowed, but that does not cover where it leads */
    } kind;
    const struct rule *rule;
};

/* A verdict on a name that is not resolved yet only says that resolving it is allowed. */
struct verdict policy_judge(const struct policy *policy, const struct attempt *attempt);

/* Could a claim on this connection be refused? */
bool policy_checks_claims(const struct policy *policy, const struct attempt *attempt);
