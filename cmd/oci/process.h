/* The `process` object, for the first process and for `exec`. */
#pragma once

#include <sys/types.h>

#include "base/fields.h"
#include "cmd/oci/config.h"

struct process_spec {
    struct words args, env;
    const char *cwd;
    uid_t uid;
    gid_t gid;
    int oom_score_adj;
    bool terminal;
    unsigned short rows, columns;
};

extern const char *const capability_names[];

/* Adds the rest to `attributes`: see abi/warden/container.h. On failure, says why. */
MUST_CHECK int process_spec_read(json_t *process, struct process_spec *spec,
                                 struct text *attributes);
