/* Suggests --workspace when the guest missed a file that the caller's directory has. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/host/message.h"
#include "warden/services/requests.h"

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

static void give_hint(void)
{
    if (found[0])
        notice(
            "the program did not find %s, which is in this directory; --workspace . would share it",
            found);
}

const struct service hint_service = {.finish = give_hint};
