/* The `#!` line, read as Linux reads it. */
#pragma once

#include "base/cursor.h"

#define SCRIPT_LINE_BYTES 256

struct script {
    char interpreter[SCRIPT_LINE_BYTES];
    char argument[SCRIPT_LINE_BYTES]; /* the rest of the line, blanks and all */
    bool has_argument;
};

/* `head` is the start of a file. False if that is no script, or names no whole interpreter. */
MUST_CHECK bool script_parse(struct script *script, struct cursor head);
