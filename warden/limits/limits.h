/* The limits that the warden enforces from outside: time, processors and memory. */
#pragma once

#include <sched.h>

#include "warden/plan/options.h"
#include "warden/plan/outcome.h"

struct limits {
    uint64_t memory, threads;
    cpu_set_t cpus;   /* where the sandbox may run */
    bool fewer_cpus;  /* than the caller may */
    double cpu_share; /* of one processor's time, if less than `cpus` would give; or 0 */
    nanos timeout, cpu_time;
    bool host_keeps_memory; /* the warden is in a cgroup that has that limit, or there is none */
    bool track_peak;
    int oom_score; /* the host's oom_score_adj for guests */
};

/* Applies the defaults. On failure, says why and returns -errno. */
MUST_CHECK int limits_choose(struct limits *chosen, const struct options *options);

/* Watches the launched sandbox, and calls `exceeded` once, if it must end. */
void limits_start(struct limits *chosen, void (*exceeded)(enum outcome outcome));
bool limits_past_deadline(void);
nanos limits_deadline(void); /* or NEVER */
/* Replaces the time limit with one that runs from now; 0 is none. */
void limits_set_timeout(nanos timeout);

/* Stops watching, and fills in the times and the peak. Call it while the sandbox still exists. */
void limits_finish(struct ending *ending);
