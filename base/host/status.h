/* The exit statuses that are cordon's own. A guest can fake any of them; --report tells. */
#pragma once

enum {
    STATUS_TIME_LIMIT = 124,
    STATUS_FAILED = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALED = 128, /* plus the signal */
    STATUS_KILLED = 137,
};
