/* What the sentry has to tell the user. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/host/message.h"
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

/* ---- Suggests --workspace when the guest missed a file that the caller's directory has. ---- */

static char found[PATH_MAX];

/* The sentry hears no answer, so it learns nothing of the directory. */
void serve_missed(struct request *request)
{
    char path[PATH_MAX];
    struct stat st;

    snprintf(path, sizeof path, "%.*s", (int)request->len, (const char *)request->payload);
    if (!found[0] && path[0] != '/' && !strstr(path, "..") && lstat(path, &st) == 0)
        memcpy(found, path, sizeof found);
}

void give_hint(void)
{
    if (count > NOTICES_MAX)
        notice("%lu more notices were not shown", count - NOTICES_MAX);
    if (found[0])
        notice(
            "the program did not find %s, which is in this directory; --workspace . would share it",
            found);
}
