/*
 * Commits a repository as a repository: see docs/git.md. `cordon-git` advises what is to become of
 * each change in a git directory, and here that advice is checked and turned into fates, amendments
 * and a unit, for commit.h to write.
 *
 * A linked worktree and its repository are two shares. The repository's site is given the
 * `worktree` and its set, and is committed first; what then must not be written is `withheld`.
 */
#pragma once

#include "helpers/commit/site.h"

struct repository;

/*
 * Comes before commit_assess. Takes git's locks, so whatever it returns (0 or -errno), `*all` must
 * be given to repositories_finish.
 */
MUST_CHECK int repositories_prepare(struct repository **all, struct site *site,
                                    struct change_set *set);
/* Comes after commit_write. Where a unit was left, writes its objects and keeps them reachable. */
MUST_CHECK int repositories_finish(struct repository *all, bool written);

/* Only holds back what a commit would, for showing a set. 0 or -errno. */
MUST_CHECK int repositories_review(struct site *site, struct change_set *set);
