/* Text that both sides have edited, in different places. libgit2 merges it, in cordon-git. */
#pragma once

#include "helpers/commit/share/share.h"

/* Amends each conflict that can be merged. If the helper fails, they stay conflicts. 0 or -errno.
 */
MUST_CHECK int merge_conflicts(struct share *share, struct change_set *set);
