/* `linux.resources` and `linux.cgroupsPath`: the container's cgroup, in v1, v2 or both. */
#pragma once

#include "abi/plan/options.h"
#include "abi/plan/plan.h"
#include "cmd/oci/config.h"
#include "cmd/oci/scope.h"

struct resources {
    bool by_systemd; /* set before it is read */
    struct scope scope;
    const char *id;
    const char *path; /* from a hierarchy's root or, if relative, from our own cgroup */
    struct setting *settings;
    size_t count;
    bool memory_limited;
    bool memory_kept; /* by the host's kernel, or there is no limit to keep */
};

/* Also sets the limits that cordon keeps by itself. These two say why they fail. */
MUST_CHECK int resources_read(json_t *linux_part, const char *id, struct resources *resources,
                              struct options *options);
/* Makes the cgroup and sets its limits. Adds each of its directories to `made`. Release the
 * scope once the warden has joined. */
MUST_CHECK int resources_make(struct resources *resources, json_t *made);

/* Moves the caller, which has one thread, into those directories. On failure, says why. */
MUST_CHECK int resources_join(json_t *made);
/*
 * For the warden, once it has joined. Settles who keeps the memory limit, and has the host kill
 * guests before cordon's own processes. `oom_score` is process.oomScoreAdj. On failure, says why.
 */
MUST_CHECK int resources_watch_memory(const struct resources *resources, int oom_score,
                                      struct limits *limits);
/* Waits a moment for their last processes to go. On failure, says why. */
MUST_CHECK int resources_remove(json_t *made);
