/* What the user asked of a sandbox. options.def has the one table of options. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/host/words.h"
#include "base/timer.h"
#include "cmd/options/spelling.h"

/* The kinds of option, and what each is stored as. One that was not given is zero. */
typedef bool option_FLAG;
typedef enum {
    PATHS_ON,
    PATHS_REWRITE,
    PATHS_OFF
} option_PATHS;
typedef enum {
    LEVEL_NONE,
    LEVEL_STRICT,
    LEVEL_STANDARD,
    LEVEL_LIGHT,
    LEVEL_MINIMAL
} option_LEVEL;
typedef const char *option_TEXT;
typedef const char *option_STRING; /* may be empty */
typedef struct words option_LIST;  /* repeatable; in the order given, as typed */
typedef uint64_t option_SIZE;      /* 512m, 1.5g; positive */
typedef uint64_t option_COUNT;     /* positive */
typedef double option_NUMBER;      /* positive */
typedef nanos option_DURATION;     /* 30, 1.5s, 10m; positive */

/* How many of `env` and of `env_files` there are at the end of a policy file. */
struct env_mark {
    size_t variables, files;
};

struct options {
#define GROUP(title)
#define OPTION(name, letter, kind, field, value, help) option_##kind field;
#include "warden/plan/options.def"
#undef OPTION
#undef GROUP
    char **command;              /* what follows the options; ends in NULL */
    struct env_mark *policy_env; /* one for each of `policies` */
    bool container; /* cordon-oci's: it is live, has a program, and shares the warden's network */
};

/*
 * Parses the words after the command's name, and the level and policy files that they name. On
 * failure, says why and returns -errno.
 */
MUST_CHECK int options_parse(struct options *options, char **words);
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

/* Docker's sizes: a number and an optional unit of b, k, m, g or t. */
MUST_CHECK bool parse_size(const char *text, uint64_t *out);
const char *show_size(uint64_t bytes);
MUST_CHECK bool parse_duration(const char *text, nanos *out);
