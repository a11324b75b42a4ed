/* `hooks`: programs that run on the host at each stage, and read the container's state. */
#pragma once

#include "cmd/oci/config.h"

/* The stages whose hooks can be run. The others' would need the container's own mounts. */
extern const char *const hook_stages[];

/* Checks the hooks of those stages, and takes them out of `config`. On failure, says why. */
MUST_CHECK int hooks_read(json_t *config);
/* Runs a stage's hooks in order, from an unread config. If one fails, says why and stops. */
int hooks_run(json_t *config, const char *stage, json_t *state);
