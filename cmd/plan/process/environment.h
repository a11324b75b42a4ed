/* The guest's environment: a few defaults, then the image's, then --env-file, then -e. */
#pragma once

#include "cmd/plan/view/view.h"

/* Yields NAME=VALUE words, each name once. On failure, says why and returns -errno. */
MUST_CHECK int environment_build(struct words *env, const struct options *options,
                                 const struct user *user, const char *hostname);
/* Adds those of `variables` that the user has not set. False if the user has chosen PATH. */
bool environment_offer(struct words *env, struct words variables);
/* NAME=VALUE, or a bare NAME, which passes the caller's value if there is one. */
void environment_set(struct words *env, const char *text);
/* NULL if it is not set. */
const char *environment_get(const struct words *env, const char *name);
