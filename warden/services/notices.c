/* What the sentry has to tell the user. */
#include "base/host/message.h"
#include "warden/services/requests.h"

#define NOTICES_MAX 100 /* so that a guest cannot flood the user */

void serve_notice(struct request *request)
{
    static uint64_t count;

    if (++count <= NOTICES_MAX)
        notice("%.*s", (int)request->len, (const char *)request->payload);
    if (count == NOTICES_MAX)
        notice("that is %d notices; no more will be shown", NOTICES_MAX);
}

void serve_trace(struct request *request)
{
    message_relay(request->payload, request->len);
}
