/* An attempt to reach the outside, and the verdict on it. Both pass between processes. */
#pragma once

#include "abi/net/rule.h"

enum attempt_kind {
    ATTEMPT_LOOKUP,
    ATTEMPT_TCP,
    ATTEMPT_UDP,
    ATTEMPT_HTTP, /* one request */
};

#define SECRETS_MAX  64
#define METHOD_BYTES 32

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

    /* For a request. Its path is as a rule would spell it, or empty if it is the host that counts.
     */
    char method[METHOD_BYTES], path[RULE_PATH_BYTES];
    uint64_t secrets; /* a bit for each --secret that went into it */
};

enum verdict_kind {
    VERDICT_ALLOWED,
    VERDICT_DENIED,          /* by the --deny that has the index `rule` */
    VERDICT_NO_RULE,         /* for the claim if there is one, else for the name or address */
    VERDICT_NO_ADDRESS_RULE, /* the name is allowed, but that does not cover where it leads */
    VERDICT_FAULT,           /* no rule would help. `rule` is an enum fault */
    VERDICT_TOO_OFTEN,       /* for --connect-rate */
    VERDICT_PROXY,           /* the user's proxy failed it: see abi/net/proxy.h */
};

struct verdict {
    uint32_t kind, rule;
};

/* What a request asks for. Fails unless that is a look-up, a connection or UDP, and well-formed. */
MUST_CHECK int attempt_from_request(const struct net_request *request, struct attempt *out);
/* Are its method and its path strings of visible ASCII? */
bool attempt_request_is_text(const struct attempt *attempt);

struct host_text {
    char text[HOST_NAME_BYTES];
};

/* Its claim, or else its name, or else its address. An address has no brackets. */
struct host_text attempt_host(const struct attempt *attempt);
/* The rule that would allow that host, and its port, method and path if it has them. */
struct rule_text attempt_rule(const struct attempt *attempt);
/* Makes it an attempt to reach this name or address, which has been normalised. */
void attempt_aim(struct attempt *attempt, const char *host, uint16_t port);
