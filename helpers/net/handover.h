/* cordon-net's end of abi/helpers/http.h: connections whose requests must be read go there. */
#pragma once

#include "abi/helpers/http.h"
#include "base/text.h"

/*
 * Takes over `server`, and returns the socket that the sentry gets in its place, or -errno.
 * `opening` is what the guest has said so far.
 */
MUST_CHECK int handover_connection(uint64_t id, int server, const struct text *opening,
                                   const struct http_handover *handover);
void handover_answer(const struct net_report *question, int error);
/* The run is over. Turns the event loop until cordon-http has sent on what the guest had written.
 */
void handover_finish(void);
