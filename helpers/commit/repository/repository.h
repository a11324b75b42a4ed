/*
 * Commits a repository as a repository: see docs/git.md. `cordon-git` advises what is to become of
 * each change in a git directory, and here that advice is checked and turned into fates, amendments
 * and a unit, for commit.h to write.
 *
 * A linked worktree and its repository are two shares. The repository's share is given the
 * `worktree` and its set, and is committed first; what then must not be written is `withheld`.
 */
#pragma once

#include "helpers/commit/share/share.h"

/* Commits a judged set, whether or not it has a repository in it. 0 or -errno. */
MUST_CHECK int repositories_commit(struct share *share, struct change_set *set);
/*
 * Writes nothing, but gives each change the fate and the contents that a commit would begin with.
 * Adds a field `commit` for each that it would bring into a repository. 0 or -errno.
 */
MUST_CHECK int repositories_rehearse(struct share *share, struct change_set *set,
                                     struct text *commits);
/* Only holds back what a commit would, for showing a set. 0 or -errno. */
MUST_CHECK int repositories_review(struct share *share, struct change_set *set);
