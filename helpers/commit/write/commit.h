/*
 * Writes a change set to the host. This is the one place where a guest's bytes reach a host file.
 *
 * Each step can be repeated, and what is already as the guest has it is no conflict. So a commit
 * that was killed is finished by committing the same set again.
 *
 * Both of these take a set that guard_judge has seen.
 */
#pragma once

#include "helpers/commit/share/share.h"

/*
 * Compares each open or held change that is not yet assessed with the host. One that would undo the
 * host's work is merged, or forced if the share says so, or else is a conflict. It writes nothing
 * to the share, but may amend the set. 0 or -errno.
 */
MUST_CHECK int commit_assess(struct share *share, struct change_set *set);
/* Writes the changes that are still open, and gives each its fate. */
void commit_write(struct share *share, struct change_set *set);
