/*
 * Strings and lists for setting a sandbox up. They are made from the user's own input and last for
 * the whole run, so nothing frees them, and running out of memory here ends the command.
 */
#pragma once

#include "base/compiler.h"

/* All zeroes is empty. */
struct words {
    const char **items;
    size_t count;
};

void words_add(struct words *words, const char *word);
PRINTF(1, 2) char *word_printf(const char *format, ...);
/* Returns what an allocator gave, or ends the command if that is NULL. */
__attribute__((returns_nonnull)) void *must_allocate(void *block);
MUST_CHECK char *word_alloc(size_t size);
MUST_CHECK void *word_alloc_zeroed(size_t size);
/* Makes room in an array of `count` items for one more. */
MUST_CHECK void *array_grow(void *items, size_t count, size_t item_size);

/* A word as a shell would take it, in printable ASCII. It needs four bytes for each, and its NUL.
 */
char *shell_quote(char *at, const char *word); /* returns its end */
const char *shell_word(const char *word);

/* As an option would take it: "1.5g". */
const char *show_size(uint64_t bytes);

/* The index of `word` among `choices`, which end in NULL; -1 if it is none of them, or NULL. */
int word_index(const char *word, const char *const *choices);
#define word_among(word, ...) (word_index(word, (const char *const[]){__VA_ARGS__, NULL}) >= 0)

/* Trims a line that was typed as an answer, and puts it in lower case. */
const char *word_typed(char *line);

/* With a ? for each byte that is not printable ASCII. */
char *word_printable(const char *word);
