/* The server names in the first bytes that a client sends, and how far those can be judged. */
#pragma once

#include "abi/warden/net.h"

enum opening_kind {
    OPENING_INCOMPLETE, /* like TLS or HTTP so far: hold it back, and ask again with more */
    OPENING_UNLIKELY,  /* it may turn out so, but its peer may be waiting: send it, and ask again */
    OPENING_COMPLETE,  /* no more bytes could change the names */
    OPENING_MALFORMED, /* TLS or HTTP that a server might read differently from us */
};

/* Normalised names, or addresses. An HTTP request can have one in its target and one in Host. */
struct claims {
    size_t count;
    char names[2][HOST_NAME_BYTES];
};

/* False if it is neither a name nor an address. */
MUST_CHECK bool claims_add(struct claims *claims, const char *text, size_t len);
