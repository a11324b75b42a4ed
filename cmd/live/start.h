/* What `cordon start` and `cordon mcp` share. */
#pragma once

#include "abi/plan/options.h"

/* Exits after --help. Names the sandbox, if need be. On failure, says why and is not 0. */
MUST_CHECK int live_read_options(struct options *given, char **words, const char *command,
                                 const char *usage);
