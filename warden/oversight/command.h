/* A command that the sentry describes, and the globs that match it. Pure functions. */
#pragma once

#include <jansson.h>

#include "base/host/words.h"

/* Points into the sentry's text. */
struct guest_command {
    const char *program; /* the real path of what runs; for a script, of its interpreter */
    const char *path;    /* as given to execve */
    const char *directory;
    const char *argv, *end; /* strings laid end to end */
    const char *called;     /* in `argv`: the script's name, or else the first */
};

/* `added` is the number of arguments before a script's name. False if the text is malformed. */
MUST_CHECK bool command_parse(struct guest_command *out, const char *text, size_t len,
                              size_t added);

/* The first of `globs` that matches it, or NULL. docs/oversight.md says how. */
const char *command_match(const struct guest_command *command, struct words globs);

/* As a shell would take it, in printable ASCII, with `name` as the first word. To be freed. */
char *command_show(const struct guest_command *command, const char *name);
/* Likewise, with its path and its directory. */
char *command_show_in_full(const struct guest_command *command);
json_t *command_to_json(const struct guest_command *command, int pid);
