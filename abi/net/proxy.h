/* The proxies by which connections leave the host. Only the front end and cordon-net see these. */
#pragma once

#include "abi/net/rule.h"

#define PROXY_SECRET_BYTES 2048 /* a user's name or a password, and its NUL */
#define SOCKS_SECRET_MAX   255

enum proxy_kind {
    PROXY_NONE,
    PROXY_HTTP,
    PROXY_HTTPS,
    PROXY_SOCKS5,  /* it is given an address */
    PROXY_SOCKS5H, /* it is given a name */
};

struct proxy {
    enum proxy_kind kind;
    char name[HOST_NAME_BYTES]; /* empty if `at.ip` is given instead */
    struct endpoint at;
    char user[PROXY_SECRET_BYTES], password[PROXY_SECRET_BYTES];
    bool is_last_resort; /* it is only for what the host cannot reach by itself */
};

enum proxy_use {
    PROXY_FOR_HTTP,  /* port 80 */
    PROXY_FOR_HTTPS, /* port 443 */
    PROXY_FOR_OTHERS,
    PROXY_USES
};

/* The file of ORDER_PROXY: this, the exceptions, and the authorities for PROXY_HTTPS as PEM. */
struct proxy_settings {
    struct proxy proxies[PROXY_USES];
    bool chosen; /* by --proxy, and not found in the caller's variables */
    size_t exception_count, authority_bytes;
    struct rule exceptions[];
};

/* The `rule` of a VERDICT_PROXY is one of these, or else the HTTP status that the proxy gave. */
enum proxy_failure {
    PROXY_UNREACHABLE,
    PROXY_UNTRUSTED,
    PROXY_BROKEN,
    PROXY_WANTS_LOGIN,
    PROXY_FORBIDS,
    PROXY_ONLY_HTTP, /* it gives no tunnel, and what the guest says cannot be forwarded */
    PROXY_UNCHECKED, /* it might resolve the name to an address that is denied */
    PROXY_FAILURES
};

/* Either kind, as the reason for a refusal. The result may be in `buffer`. */
const char *proxy_describe(uint32_t failure, char *buffer, size_t size);
