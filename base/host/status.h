/* The exit statuses that are cordon's own. A guest can fake any of them; --report tells. */
#pragma once

#include <stdlib.h>

enum {
    STATUS_TIME_LIMIT = 124,
    STATUS_FAILED = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALED = 128, /* plus the signal */
    STATUS_KILLED = 137,
};

/* From a status as wait4 gives it: what a shell would report, and what a warden that failed did. */
static inline int status_in_shell(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALED + WTERMSIG(status);
}

static inline int status_of_failure(int status, int otherwise)
{
    return WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : otherwise;
}
