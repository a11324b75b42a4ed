/* --learn: adds to a policy file the settings that would have allowed what was refused. */
#pragma once

#include <jansson.h>

#include "base/compiler.h"

/* Takes over the file, and the object that it holds. */
void learn_start(int fd, json_t *given);
/* `value` is NULL for a flag. It may be a guest's text. */
void learn_suggest(const char *option, const char *value);
/* Writes the file. On failure, says why. */
MUST_CHECK int learn_finish(void);
