/* Keeping change sets for `cordon apply`: while they are committed, and when they are not. */
#pragma once

#include "helpers/commit/share/kept.h"
#include "helpers/commit/share/spool.h"

/* One that this process has saved or is applying. */
struct kept {
    char path[PATH_MAX]; /* empty if there is none */
    int lock;            /* says that it is in use */
    bool is_given;       /* to `cordon apply`, and so it may lie anywhere */
};

/* These return 0 or -errno. They save nothing if there is nothing to save, or in a container. */

/*
 * Saves all that has not been written and could be. If no directory has room for that, `arrived`
 * is given a name instead. It is NULL, or the spool that the set was loaded from.
 */
MUST_CHECK int store_set(struct kept *out, enum kept_kind kind, struct share *share,
                         const struct change_set *set, const struct spool *arrived);
/* Saves what a commit is about to write. */
MUST_CHECK int store_journal(struct kept *out, struct share *share, const struct change_set *set);
/* Saves what a commit has left. */
MUST_CHECK int store_remainder(struct kept *out, struct share *share, const struct change_set *set);
/* Saves a root's layer, which `writer` makes. */
MUST_CHECK int store_layer(struct kept *out, spool_writer *writer, const void *context);

/* Lets go of one. Unless `keep` that removes it, and otherwise older ones may make way for it. */
void store_release(struct kept *kept, bool keep);
