/* The server names in the first bytes that a client sends, and how far those can be judged. */
#pragma once

#include "abi/warden/net.h"

/* Of an HTTP method, or a header's name. */
#define TOKEN_BYTES "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum opening_kind {
    OPENING_INCOMPLETE, /* like TLS or HTTP so far: hold it back, and ask again with more */
    OPENING_UNLIKELY,  /* it may turn out so, but its peer may be waiting: send it, and ask again */
    OPENING_COMPLETE,  /* no more bytes could change the names */
    OPENING_MALFORMED, /* TLS or HTTP that a server might read differently from us */
};

/* Normalised names, or addresses. An HTTP request can have one in its target and one in Host. */
struct claims {
    enum {
        SPEAKS_OTHER,
        SPEAKS_TLS,
        SPEAKS_HTTP,
        SPEAKS_TO_PROXY, /* HTTP whose target has a host and a port of its own */
    } protocol;
    size_t count;
    char names[2][HOST_NAME_BYTES];
};

/* Each is false if it is neither a name nor an address. */
MUST_CHECK bool host_normalise(const char *text, size_t len, char out[HOST_NAME_BYTES]);
MUST_CHECK bool claims_add(struct claims *claims, const char *text, size_t len);

/*
 * `len` is at most OPENING_MAX. `last` means that the stream ends here. The result is final if that
 * is so, or if `len` is OPENING_MAX. Other protocols are complete, with no claims.
 */
enum opening_kind opening_parse(const void *bytes, size_t len, bool last, struct claims *out);

/*
 * Do a server's first bytes begin HTTP/2? Those are for cordon-http, so they must wait until the
 * client has spoken, which such a client does unasked.
 */
#define HTTP2_GREETING_BYTES 9
bool opening_greets_in_http2(const void *bytes, size_t len);

/* A TLS ClientHello, as OpenSSL reads it. It may be spread over any number of records. */
enum opening_kind tls_parse(const void *bytes, size_t len, struct claims *out);

/* An HTTP/1 request, as http-parser reads it. */
/* "host", "host:port" or "[address]:port". `*port` is left alone if it has none. */
MUST_CHECK bool http_parse_authority(const char *text, size_t len, char host[HOST_NAME_BYTES],
                                     uint16_t *port);
/* The library takes folded lines and some bare CRs, and servers disagree on both. */
bool http_lines_are_ambiguous(const char *bytes, size_t len);
/* A server believes an absolute target over Host. False if it is one, and malformed. */
MUST_CHECK bool http_parse_target(const char *target, struct claims *out);
/* The bytes after the request line. If they are `final`, a Host will do without the blank line. */
enum opening_kind http_parse_headers(const char *bytes, size_t len, bool final, struct claims *out);
