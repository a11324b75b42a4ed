/* What the sentry has to tell the user. */
#include <limits.h>

#include "base/host/message.h"
#include "warden/services/plan.h"
#include "warden/services/services.h"

#define NOTICES_MAX 100 /* so that a guest cannot flood the user */

static uint64_t count;

void serve_notice(struct request *request)
{
    if (++count <= NOTICES_MAX)
        notice("%.*s", (int)request->len, (const char *)request->payload);
    if (count == NOTICES_MAX)
        notice("that is %d notices; no more will be shown", NOTICES_MAX);
}

void serve_trace(struct request *request)
{
    message_relay(request->payload, request->len);
}

/* ---- Suggests an option when the guest missed a file that the host has. ---- */

static struct words missed;

/* The sentry hears no answer, so it learns nothing of the host. */
void serve_missed(struct request *request)
{
    int len = (int)MIN(request->len, (size_t)PATH_MAX);

    if (missed.count < NOTICES_MAX)
        words_add(&missed, word_printf("%.*s", len, (const char *)request->payload));
}

void give_hint(void)
{
    if (count > NOTICES_MAX)
        notice("%lu more notices were not shown", count - NOTICES_MAX);

    const char *advice = NULL;

    for (size_t i = 0; !advice && plan.advise && i < missed.count; i++)
        advice = plan.advise(&plan, missed.items[i]);
    if (advice)
        notice("the program did not find %s", advice);
}
