/* cordon apply --force: the guest's side wins each conflict, and what it replaces is kept. */
#pragma once

#include "helpers/commit/share/share.h"

/*
 * For a set that is assessed. Keeps the host's side of each conflict as a set that would put it
 * back, says so, and opens those changes. If that cannot be kept they stay conflicts. It may amend
 * the set. 0 or -errno.
 */
MUST_CHECK int force_conflicts(struct share *share, struct change_set *set);
