/*
 * A guest could fetch a secret that a server has stored a few bytes at a time, none of which would
 * match. So the server is asked for more on either side, and that is cut off after scrubbing.
 */
#pragma once

#include "helpers/http/exchange/message.h"

/* What the guest asked for. All zeroes is everything. */
struct range {
    bool is_widened;
    bool is_foreign; /* it is in some other unit, and was left as it is */
    uint64_t first, last;
    uint64_t suffix; /* instead, so many of the last bytes */
};

/* A range of bytes that cannot be widened, such as a list, is removed: a server may ignore any. */
void range_widen(struct range *range, struct head *request);
/* For a 206. False if the server's range does not leave room to scrub the guest's. */
MUST_CHECK bool range_narrow(const struct range *range, struct message *response);
