/* How a run ends. */
#pragma once

#include "base/host/status.h"
#include "base/timer.h"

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
    int status;      /* cordon's */
    int signal;      /* that ended the program, or 0 */
    const char *why; /* what the user is told, or NULL */
    bool never_started;
    nanos wall_time, cpu_time;
    uint64_t peak_memory;
};
