/* From options to a plan: the defaults, the image, the user, the environment and the view. */
#pragma once

#include "warden/plan/plan.h"

/* Applies the defaults. On failure, says why and returns -errno. */
MUST_CHECK int limits_choose(struct limits *chosen, const struct options *options);

/* Runs `options->command`, or serves clients if there is none. Exits as docs/cli.md says. */
_Noreturn void plan_and_run(const struct options *options);
