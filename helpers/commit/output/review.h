/*
 * A change set, as the user is told of it. The facts are gathered as the fields of docs/live.md, so
 * that a run and the client of a live sandbox print the same.
 */
#pragma once

#include "abi/helpers/listing.h"
#include "helpers/commit/share/store.h"

/* Is it one to list? `share` may be NULL. */
bool change_is_news(struct share *share, const struct change *change);
bool change_is_in_dot_git(const struct change *change); /* or is it that directory? */
const char *change_letter(const struct change *change); /* A, C or D */
/* `share` may be NULL. Paths are given after `prefix`. */
void review_list(struct share *share, const struct change_set *set, const char *prefix,
                 struct text *out);
/*
 * patch.c: adds a `patch` field, which is what `git diff` would show against the host's files now.
 * Leaves out what is hidden and, unless it is held back, what is in a .git directory. 0 or -errno.
 */
MUST_CHECK int patch_add(struct share *share, struct change_set *set, struct text *fields);

struct changed_file {
    const struct change *change;
    size_t added, removed; /* lines */
    bool binary;
};

/* Fills in the lines of each, as its patch would have them. 0 or -errno. */
MUST_CHECK int patch_count(struct share *share, struct change_set *set, struct changed_file *files,
                           size_t count);
/* After that: appends the patch of the first few. Returns how many that was, or -errno. */
MUST_CHECK long patch_some(struct share *share, const struct changed_file *files, size_t count,
                           struct text *out);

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
