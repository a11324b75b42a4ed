/* What `cordon start` and `cordon mcp` share. */
#pragma once

#include "warden/plan/options.h"

/* Names the sandbox, if need be. If `command` cannot use the options, says why and is not 0. */
MUST_CHECK int live_check_options(struct options *given, const char *command);
