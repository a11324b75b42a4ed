/* An attempt to reach the outside, and the verdict on it. Both pass between processes. */
#pragma once

#include "abi/net/rule.h"

enum attempt_kind {
    ATTEMPT_LOOKUP,
    ATTEMPT_TCP,
    ATTEMPT_UDP,
};

struct attempt {
    uint32_t kind;
    char name[HOST_NAME_BYTES]; /* normalised; empty for a bare address */
    /* The TLS server name or HTTP host, normalised or an address; empty until the client sends it
     */
    char claim[HOST_NAME_BYTES];
    struct endpoint to;
    uint8_t resolved; /* `to.ip` is known: always so for a bare address */
    uint8_t approved; /* by the user, as if --allow had its name or bare address, and its port */
    uint8_t proxied;
};

enum verdict_kind {
    VERDICT_ALLOWED,
    VERDICT_DENIED,          /* by the --deny that has the index `rule` */
    VERDICT_NO_RULE,         /* for the claim if there is one, else for the name or address */
    VERDICT_NO_ADDRESS_RULE, /* the name is allowed, but that does not cover where it leads */
    VERDICT_UNREADABLE,      /* servers might find different names in what the client says */
    VERDICT_TOO_OFTEN,       /* for --connect-rate */
    VERDICT_PROXY,           /* the user's proxy failed it: see abi/net/proxy.h */
};

struct verdict {
    uint32_t kind, rule;
};

/* What a request asks for. Fails unless that is a look-up, a connection or UDP, and well-formed. */
MUST_CHECK int attempt_from_request(const struct net_request *request, struct attempt *out);
