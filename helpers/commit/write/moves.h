/*
 * Carries out the guest's moves as renames, so that a file stays itself, with its owner, its
 * attributes and what the host has written to it.
 *
 * A directory is renamed whole if all that is in it may go along, and otherwise a file at a time. A
 * source whose place is needed, as in a swap, is first `parked` under a name that the same set
 * always gives it, where a commit that was cut short finds it again.
 */
#pragma once

#include "helpers/commit/share/share.h"
#include "helpers/commit/share/sources.h"

/* Notes what an earlier commit of this set left parked. It comes before anything is assessed. */
void moves_recover(struct share *share, struct change_set *set);

/* Chooses the changes that `move`, and parks the sources that are in the way. */
void moves_prepare(struct share *share, struct change_set *set, struct sources *sources);
/*
 * Brings the source of a change that `moves` to its path, where the host has nothing that a rename
 * cannot replace. If that fails, the source is still at moves_source. 0 or -errno.
 */
MUST_CHECK int moves_bring(struct share *share, struct change_set *set, struct change *change);
/* Removes what is still parked although its destination was written, and puts back the rest. */
void moves_finish(struct share *share, struct change_set *set);

/* Where the host now has the file that a change was moved from; or NULL. */
const char *moves_source(const struct change *change);
