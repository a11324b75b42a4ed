/* A growing string on the charged heap. A failure sticks, so check once, at the end. */
#pragma once

#include "base/compiler.h"

/* All zeroes is empty. `data` is NUL-terminated unless it is NULL. */
struct text {
    char *data;
    size_t len, capacity;
    bool failed;
};

void text_append(struct text *text, const void *bytes, size_t len);
void text_append_string(struct text *text, const char *string); /* and its NUL */
PRINTF(2, 3) void text_printf(struct text *text, const char *format, ...);
void text_release(struct text *text);
#define AUTO_TEXT CLEANUP(text_release)

/*
 * For a string that is built backwards in `buffer`: puts `text`, or "/name", in front of `start`.
 * Returns the new start; NULL if `start` is, or if there is no room.
 */
char *prepend(const char *buffer, char *start, const char *text);
char *prepend_name(const char *buffer, char *start, const char *name);
