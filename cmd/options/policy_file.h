/* --policy: a JSON object whose keys are the options' long names. docs/policy.md has the format. */
#pragma once

#include <jansson.h>

#include "cmd/options/options.h"

#define POLICY_VERSION 1

/* One use of an option, as it would be typed. */
struct setting {
    const struct option_row *row;
    const char *value;
    const char *path; /* of its file, or NULL */
    unsigned line;
};

struct settings {
    struct setting *items;
    size_t count;
};

/* Relative paths of the host are made to count from the file. On failure, says why. */
MUST_CHECK int policy_file_read(const char *path, struct settings *out);
/* For adding to: adds the file's members to `policy`, each option under its own spelling. */
MUST_CHECK int policy_file_load(const char *path, json_t *policy);
