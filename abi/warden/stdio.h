/* REQUEST_STDIO: what the sentry cannot do for itself with the caller's pipes and sockets. */
#pragma once

#include "base/compiler.h"

enum stdio_op {
    STDIO_REOPEN,   /* replies with a non-blocking descriptor of its own for the same pipe */
    STDIO_UNREAD,   /* replies with an int, as FIONREAD gives it */
    STDIO_CAPACITY, /* replies with an int, as F_GETPIPE_SZ gives it */
    STDIO_CLOSE,    /* no guest has stdin or stdout open any longer */
};

struct stdio_request {
    uint32_t op;
    uint32_t stream; /* 0, 1 or 2 */
};
