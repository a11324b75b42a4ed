/* The guest's environment: a few defaults, then the image's, then --env-file, then -e. */
#pragma once

#include "cmd/plan/view/view.h"

/* Yields NAME=VALUE words, each name once. On failure, says why and returns -errno. */
MUST_CHECK int environment_build(struct words *env, const struct options *options,
                                 const struct user *user, const char *hostname);
/* NULL if it is not set. */
const char *environment_get(const struct words *env, const char *name);
