/*
 * EVENT_LIVE and REQUEST_LIVE: the requests of docs/live.md that the sentry serves.
 *
 * The warden passes a client's fields on as they are, under an id of its own, and passes the fields
 * of each reply back. A message travels in pieces, each a `struct live_piece` and more of its
 * bytes. A piece from the warden has a status of 1 if it carries a descriptor, which is always a
 * non-blocking end of a pipe. The sentry's first message is empty, and says that it has booted.
 */
#pragma once

#include "abi/warden/link.h"

#define LIVE_VERSION     1
#define LIVE_FDS_MAX     4
#define LIVE_REQUEST_MAX (2 * MIB)
#define LIVE_REPLY_MAX   (64 * MIB)

enum live_step {
    LIVE_MORE,    /* the message goes on in the next piece */
    LIVE_LAST,    /* ends a request, or its last reply */
    LIVE_INTERIM, /* ends a reply that one more will follow */
    LIVE_CANCEL,  /* the client has hung up; no bytes */
};

struct live_piece {
    uint8_t step;
    char bytes[MESSAGE_PAYLOAD_MAX - 1];
};
