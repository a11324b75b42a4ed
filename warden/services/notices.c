/* What the sentry has to tell the user. */
#include "base/host/message.h"
#include "warden/services/service.h"

#define NOTICES_MAX 100 /* so that a guest cannot flood the user */

static void serve_notice(struct request *request)
{
    static uint64_t count;

    if (++count <= NOTICES_MAX)
        notice("%.*s", (int)request->len, (const char *)request->payload);
    if (count == NOTICES_MAX)
        notice("that is %d notices; no more will be shown", NOTICES_MAX);
}

const struct service notice_service = {.type = REQUEST_NOTICE, .serve = serve_notice};

static bool tracing;

static int start_trace(struct service_setup *setup)
{
    tracing = setup->options->trace || setup->options->stats;
    return 0;
}

static void serve_trace(struct request *request)
{
    if (tracing)
        message_relay(request->payload, request->len);
}

const struct service trace_service = {
    .type = REQUEST_TRACE,
    .serve = serve_trace,
    .start = start_trace,
};
