/* Copies the host's own files into change sets. */
#pragma once

#include "helpers/commit/share/share.h"

/* Writes a PUT of what the host has at `from`, under the name `path`. 0 or -errno. */
MUST_CHECK int fetch_file(FILE *out, struct share *share, const char *from, const char *path);
/* Writes a GONE for all that the host has below `path`, which has room for PATH_MAX bytes. */
void fetch_removals(FILE *out, struct share *share, char *path);

/*
 * Gives each file that KEEPS_DATA its pieces, for a reader that cannot ask the host. One whose
 * bytes the host no longer has is LOST. Files of over `limit` bytes, and those that `wanted`
 * refuses, are left as they are; it may be NULL. 0 or -errno.
 */
MUST_CHECK int fetch_kept_data(struct share *share, struct change_set *set, uint64_t limit,
                               bool (*wanted)(const struct change *change));
