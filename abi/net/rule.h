/* Host names, addresses and the rules that match them. Pure functions. */
#pragma once

#include "abi/warden/net.h"

/* Lower case, without a final dot. False if it is no host name; an address in any form is none. */
MUST_CHECK bool name_normalise(const char *text, size_t len, char out[HOST_NAME_BYTES]);

/* Dotted IPv4, or IPv6 with or without brackets. */
MUST_CHECK bool ip_parse(const char *text, size_t len, struct in6_addr *out);
/* False for loopback, private, link-local and every other special-purpose address. */
bool ip_is_public(struct in6_addr ip);

struct port_range {
    uint16_t first, last;
};

/* "80" or "8000-8009". */
MUST_CHECK bool ports_parse(const char *text, size_t len, struct port_range *out);

#define RULE_PATH_BYTES 512
#define RULE_TEXT_BYTES 1024

struct rule {
    enum {
        RULE_PUBLIC,     /* "*" */
        RULE_NAME,       /* "example.com" */
        RULE_SUBDOMAINS, /* "*.example.com" */
        RULE_NETWORK,    /* an address or a CIDR */
    } kind;
    char name[HOST_NAME_BYTES];
    struct in6_addr ip;
    unsigned prefix; /* of 128 bits, for IPv4 too */
    struct port_range ports;
    /* An HTTP rule has these: "*" or a list with commas, and a normalised glob. */
    char methods[96], path[RULE_PATH_BYTES];
    char text[RULE_TEXT_BYTES / 2]; /* as it was given, for a refusal to quote */
};

/* What an HTTP rule is matched against. See path.h for the two readings. */
struct request_line {
    const char *method, *path, *loose_path;
};

struct rule_text {
    char text[RULE_TEXT_BYTES];
};

/* NULL, or what is wrong with the text. */
MUST_CHECK const char *rule_parse(const char *text, struct rule *out);

/* These leave the port to the caller. `name` is normalised. */
bool rule_matches_name(const struct rule *rule, const char *name);
bool rule_matches_ip(const struct rule *rule, struct in6_addr ip);
/*
 * For an HTTP rule. One that allows must match however the server reads the request. One that
 * denies need match in only one way, and in any case.
 */
bool rule_allows_request(const struct rule *rule, const struct request_line *request);
bool rule_denies_request(const struct rule *rule, const struct request_line *request);
