/* Options come in tiers, each of which wins over the last: --level, each --policy, the flags. */
#pragma once

#include "cmd/options/options.h"

/*
 * Sets in `options` what the level and the policy files that `flags` name ask for, but for what
 * would clash with `flags`. On failure, says why and returns -errno.
 */
MUST_CHECK int presets_apply(struct options *options, const struct options *flags);

/* The flags that a level stands for, separated by spaces. */
const char *level_flags(option_LEVEL level);
