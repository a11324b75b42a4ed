/* The globs of --deny-exec and --ask-exec. docs/oversight.md says how they match. */
#pragma once

#include "abi/warden/command.h"

/* `globs` are `count` strings, end to end. The index of the first to match, -ENOENT or -ENOMEM. */
MUST_CHECK int command_rules_match(const struct guest_command *command, const char *globs,
                                   unsigned count);
