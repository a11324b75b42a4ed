/* Where a symbolic link that a guest made would lead on the host. */
#pragma once

#include "helpers/commit/share/share.h"

struct link_check {
    struct share *share;
    const struct change_set *set;
    /* May it end at this path from the top of the share? Or at this absolute one, outside it? */
    bool (*may_end_at)(void *context, const char *path);
    bool (*may_leave_for)(void *context, const char *path);
    void *context;
};

/* Is each place allowed where a link at `path` could end, whichever of the set's changes are made?
 */
bool link_is_allowed(const struct link_check *check, const char *path, const char *target);
