/* How a run ends. */
#pragma once

#include "base/timer.h"

/* The exit statuses that are cordon's own. A guest can fake any of them; --report tells. */
enum {
    STATUS_TIME_LIMIT = 124,
    STATUS_FAILED = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALED = 128, /* plus the signal */
    STATUS_KILLED = 137,
};

enum outcome {
    OUTCOME_EXITED,
    OUTCOME_SIGNALED,
    OUTCOME_TIMEOUT,
    OUTCOME_CPU_TIME,
    OUTCOME_MEMORY,
    OUTCOME_OUTPUT,
    OUTCOME_ERROR,
};

struct ending {
    enum outcome outcome;
    int status; /* cordon's */
    int signal; /* that ended the program, or 0 */
    bool never_started;
    nanos wall_time, cpu_time;
    uint64_t peak_memory;
};
