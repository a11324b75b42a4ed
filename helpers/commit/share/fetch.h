/* Copies the host's own files into change sets. */
#pragma once

#include "helpers/commit/share/share.h"

/* Writes a PUT of what the host has at `from`, under the name `path`. 0 or -errno. */
MUST_CHECK int fetch_file(FILE *out, struct share *share, const char *from, const char *path);
/* Writes a GONE for all that the host has below `top`. */
void fetch_removals(FILE *out, struct share *share, const char *top);

/*
 * Gives each file that KEEPS_DATA its pieces, for a reader that cannot ask the host. One whose
 * bytes the host no longer has is LOST. Those of over `limit` bytes are left alone. 0 or -errno.
 */
MUST_CHECK int fetch_kept_data(struct share *share, struct change_set *set, uint64_t limit);
