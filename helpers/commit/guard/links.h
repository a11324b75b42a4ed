/* Where a symbolic link that a guest made would lead on the host. */
#pragma once

#include "helpers/commit/share/share.h"

struct link_walk {
    struct share *share;
    const struct change_set *set;
    bool (*may_end_at)(void *context, const char *whole_path); /* in the share or outside it */
    void *context;
    unsigned links, names; /* so far; start with none */
};

/* Is each place allowed where a link at `path` could end, whichever of the set's changes are made?
 */
bool link_is_allowed(struct link_walk *walk, const char *path, const char *target);
