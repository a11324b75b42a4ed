/* Resolves a host's path one name at a time, for those who care about the way as well as the end.
 */
#pragma once

#include <limits.h>
#include <string.h>

#include "base/compiler.h"

/* Is `path` the same as `top`, or below it? */
static inline bool path_is_within(const char *path, const char *top)
{
    size_t len = strlen(top);

    return !len || (strncmp(path, top, len) == 0 && (!path[len] || path[len] == '/'));
}

/* `path` has no link before its last name. `is_last` is set if nothing is to follow that. */
typedef void resolve_visitor(void *context, const char *path, bool is_link, bool is_last);

/* As realpath of an absolute path, but its end need not exist, and / is "". 0 or -errno. */
int resolve_path(const char *path, char real[PATH_MAX], resolve_visitor *visit, void *context);

/* `path` made absolute from `base`, with no ".", ".." or spare slash. Links are not followed. */
char *path_clean(const char *base, const char *path);
