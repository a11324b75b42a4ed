/* The one line that tells the user what a commit held back. */
#pragma once

#include "base/fields.h"

/*
 * `left` is from review_commit. `verb` and `operands` make the command that releases it; they are
 * quoted already, and NULL if there is none. Says nothing if nothing was held.
 */
void held_tell(struct fields left, const char *verb, const char *operands);
