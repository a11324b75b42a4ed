/*
 * Prints what cordon-commit reports of a change set, which is the fields of docs/live.md. A run and
 * the client of a live sandbox both print them here, so they say the same. They may be hostile.
 */
#pragma once

#include "abi/stored/change_set.h"
#include "base/fields.h"

extern const struct fate_words {
    const char *name, *why;
    bool fails; /* the commit */
} fates[FATE_TOGETHER + 1];

/* A line for each change: A, C or D, and a path. */
void listing_print(struct fields list, FILE *out);
/* Says on stderr what a commit left, but for what it held back. True unless that is a failure. */
bool listing_tell_left(struct fields left);
/*
 * Says in one line what it held back, if anything. `verb` and `operands` make the command that
 * releases that; they are quoted already, and NULL if there is none.
 */
void held_tell(struct fields left, const char *verb, const char *operands);

/* Writes a patch to stdout: exactly, or if that is a terminal, with control bytes escaped. */
void patch_show(const char *patch);
/* `prefix` and `path` as git writes them: in quotes, with C's escapes, if need be. To be freed. */
char *path_quoted(const char *prefix, const char *path);
