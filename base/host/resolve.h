/* Resolves a host's path one name at a time, for those who care about the way as well as the end.
 */
#pragma once

#include <limits.h>
#include <linux/openat2.h>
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

/* For a root that may be a stranger's: its links cannot lead out of it. */
#define RESOLVE_AS_ROOT (RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS)

/* `path` made absolute from `base`, with no ".", ".." or spare slash. Links are not followed. */
char *path_clean(const char *base, const char *path);

/* openat2, closed on exec. `resolve` is of RESOLVE_*. A descriptor, or -errno. */
MUST_CHECK int open_resolving(int from, const char *path, int flags, uint64_t resolve);
