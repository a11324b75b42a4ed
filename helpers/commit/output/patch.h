/* A change set as a unified diff. */
#pragma once

#include "base/text.h"
#include "helpers/commit/share/share.h"

/*
 * Adds a `patch` field: what `git diff` would show, against the files that the host has now. Leaves
 * out what is hidden and, unless it is held back, what is in a .git directory. 0 or -errno.
 */
MUST_CHECK int patch_add(struct share *share, struct change_set *set, struct text *fields);
