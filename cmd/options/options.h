/* Reads options from words and from policy files, by the table in abi/plan/options.def. */
#pragma once

#include <stdio.h>

#include "abi/plan/options.h"
#include "cmd/options/spelling.h"

/*
 * Parses the words after the command's name, and the level and policy files that they name. What
 * `options` holds already stands below those. On failure, says why and returns -errno.
 */
MUST_CHECK int options_parse(struct options *options, char **words);
/* The words alone. */
MUST_CHECK int options_parse_flags(struct options *options, char **words);
/* Refuses those that only a live sandbox has a use for. */
MUST_CHECK int options_check_for_run(const struct options *options);
void options_print_help(FILE *out);

/* Stores `text` in a field. Returns NULL, or a description of what it should have been. */
typedef const char *value_parser(const char *text, void *field);

struct option_row {
    const char *name; /* NULL in the title of a group */
    char letter;
    value_parser *parse;
    size_t offset, size;
    const char *value, *help; /* `value` is NULL for a flag */
};

/* The table ends in a row that has no help. */
extern const struct option_row option_rows[];
#define options_for_each(row) for (const struct option_row *row = option_rows; (row)->help; (row)++)

/* By its long name, in either case; or NULL. */
const struct option_row *option_find(const char *name);
struct spelling option_spelling(const char *typed);
/* Returns what a value_parser does. */
const char *option_set(struct options *options, const struct option_row *row, const char *text);
bool option_repeats(const struct option_row *row);
bool option_takes_host_path(const struct option_row *row);

MUST_CHECK bool parse_duration(const char *text, nanos *out);
/* A tmpfs's size=SIZE or mode=OCTAL. */
MUST_CHECK bool parse_tmpfs_option(const char *text, uint64_t *size, uint32_t *mode);
