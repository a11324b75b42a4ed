/* What --review shows of a set whose commit has been rehearsed (repository.h). */
#pragma once

#include "helpers/commit/output/review.h"

struct summary {
    struct share *share;
    struct change_set *set;
    const char *prefix;
    bool is_repository;  /* the share is that of a linked worktree */
    struct text commits; /* what the rehearsal gave */
    /* All but git's own, unless those are held back. Trees of very many come last. */
    struct changed_file *files;
    size_t count;
    struct text overview; /* lines that fit on a screen; empty if a commit would do nothing */
};

/* Set the first five members. 0 or -errno. */
MUST_CHECK int summary_make(struct summary *summary);
/* Appends the overview with nothing left out. */
void summary_list(const struct summary *summary, struct text *out);
void summary_release(struct summary *summary);
