/* A command, as the sentry describes one in abi/warden/oversight.h. */
#pragma once

#include <string.h>

#include "base/compiler.h"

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

static inline const char *command_next(const char *string)
{
    return strchr(string, '\0') + 1;
}
