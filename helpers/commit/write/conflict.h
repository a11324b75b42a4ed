/*
 * Would a change undo something that the host has done? It would if the host's file is not the one
 * that the guest's version was made from. That is judged by content where the set has a RECORD_WAS,
 * and otherwise by the file's stamp.
 */
#pragma once

#include "helpers/commit/share/share.h"

/* Notes what the host has at the path, and fails the change if it conflicts or cannot be made. */
void conflict_assess(struct share *share, struct change *change);

/* Notes what the host has. If that is nothing, `st_mode` is 0. Returns 0 or -errno. */
MUST_CHECK int change_observe(struct share *share, struct change *change, struct stat *st);
/* Has the host still the regular file that the guest started from? Observes it too. */
bool change_has_base(struct share *share, struct change *change);
/* Gives FATE_FAILED; or FATE_CONFLICT, if `error` means that the host has something else there. */
void change_fail(struct change *change, int error);
/* Has the host's file the bytes, or the target, that the change puts there? */
bool change_has_contents(struct share *share, const struct change *change, const struct stat *st);
/* Is the host's file, if `st_mode` says that there is one, already as the change would leave it? */
bool change_is_moot(struct share *share, const struct change *change, const struct stat *st);

/* merge.c: amends each conflict that can be merged. If the helper fails, they stay. 0 or -errno. */
MUST_CHECK int merge_conflicts(struct share *share, struct change_set *set);
/*
 * force.c, for a set that is assessed. Keeps the host's side of each conflict as a set that would
 * put it back, says so, and opens those changes. If that cannot be kept they stay conflicts. It may
 * amend the set. 0 or -errno.
 */
MUST_CHECK int force_conflicts(struct share *share, struct change_set *set);
