/* Finding the server's name in the first bytes that a client sends. Pure functions. */
#pragma once

#include "abi/warden/net.h"

enum opening_kind {
    OPENING_INCOMPLETE, /* it looks like TLS or HTTP so far: hold it back, and ask again with more
                         */
    OPENING_UNLIKELY, /* it may yet turn out so, but its peer may be waiting: send it, and ask again
                       */
    OPENING_COMPLETE, /* no more bytes could change the names */
    OPENING_MALFORMED, /* TLS or HTTP that a server might read differently from us */
};

/* Normalised names, or addresses. An HTTP request can have one in its target and one in Host. */
struct claims {
    size_t count;
    char names[2][HOST_NAME_BYTES];
};

/*
 * `len` is at most OPENING_MAX. `last` means that the stream ends here. The result is final if that
 * is so, or if `len` is OPENING_MAX. Other protocols are complete, with no claims.
 */
enum opening_kind opening_parse(const void *bytes, size_t len, bool last, struct claims *out);
