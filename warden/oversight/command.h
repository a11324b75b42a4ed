/* Shows a command that the sentry describes. Pure functions. */
#pragma once

#include <jansson.h>

#include "abi/warden/command.h"
#include "base/host/words.h"

/* As a shell would take it, in printable ASCII, with `name` as the first word. To be freed. */
char *command_show(const struct guest_command *command, const char *name);
/* Likewise, with its path and its directory. */
char *command_show_in_full(const struct guest_command *command);
json_t *command_to_json(const struct guest_command *command, int pid);
