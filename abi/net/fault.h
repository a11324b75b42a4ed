/* Why a connection or an HTTP request is refused, when no rule would allow it. */
#pragma once

/* The limits that the reasons name. */
#define HTTP_HEAD_MAX        (64 * KIB) /* a request or status line and its headers; trailers too */
#define HTTP_PATH_MAX        (8 * KIB)  /* where HTTP rules apply, without the query */
#define HTTP_CONNECTIONS_MAX 4096

enum fault {
    FAULT_UNREADABLE,
    FAULT_NOT_HTTP,
    FAULT_CROWDED,
    FAULT_UNKNOWN_ISSUER,
    FAULT_WRONG_CERTIFICATE,
    FAULT_SERVER_TLS,
    FAULT_GUEST_TLS,

    FAULT_MALFORMED,
    FAULT_FRAMING,
    FAULT_TARGET,
    FAULT_OVERRIDE,
    FAULT_OTHER_HOST,
    FAULT_TUNNEL,
    FAULT_LARGE_HEAD,
    FAULT_LONG_PATH,

    FAULT_RESPONSE,
    FAULT_ENCODED,
    FAULT_CUT,
    FAULT_COUNT
};

extern const struct fault_words {
    int status; /* of the response that the guest gets; 0 if there can be none */
    const char *reason;
} faults[FAULT_COUNT];
