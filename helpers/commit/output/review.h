/*
 * A change set, as the user is told of it. The facts are gathered as the fields of docs/live.md, so
 * that a run and the client of a live sandbox print the same.
 */
#pragma once

#include "abi/helpers/listing.h"
#include "helpers/commit/share/store.h"

/* `share` may be NULL. Paths are given after `prefix`. */
void review_list(struct share *share, const struct change_set *set, const char *prefix,
                 struct text *out);
/*
 * patch.c: adds a `patch` field, which is what `git diff` would show against the host's files now.
 * Leaves out what is hidden and, unless it is held back, what is in a .git directory. 0 or -errno.
 */
MUST_CHECK int patch_add(struct share *share, struct change_set *set, struct text *fields);
/* After a commit: how much it wrote, and what it left. True unless that is a failure. */
bool review_commit(const struct change_set *set, const char *prefix, struct text *out);

/*
 * Commits a judged set whose journal, if any, is written. Says on stderr what is left and where it
 * is kept, and ends the journal. True unless there was a conflict or an error.
 */
MUST_CHECK bool commit_and_tell(struct share *share, struct change_set *set, const char *prefix,
                                struct kept *journal);

/* The sandbox is about to drop the files that the host has overtaken. Keeps them, and says so. */
void review_overtaken(struct share *share, struct change_set *set, const char *prefix);
