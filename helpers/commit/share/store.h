/* Keeping change sets for `cordon apply`: while they are committed, and when they are not. */
#pragma once

#include "abi/stored/kept.h"
#include "helpers/commit/share/spool.h"

/* One that this process has saved or is applying. */
struct kept {
    char path[PATH_MAX]; /* empty if there is none */
    int lock;            /* says that it is in use */
    bool is_given;       /* to `cordon apply`, and so it may lie anywhere */
};

/*
 * Saves all that has not been written and could be; or nothing, if there is none of that or this is
 * a container. If no directory has room for it, `arrived` is given a name instead. That is NULL, or
 * the spool that the set was loaded from. 0 or -errno.
 */
MUST_CHECK int store_set(struct kept *out, enum kept_kind kind, struct share *share,
                         struct change_set *set, const struct spool *arrived);

/* Fills an empty file, and may be asked again with another. 0 or -errno. */
typedef int store_writer(int fd, struct share *share, struct change_set *set);
/* The same with whatever `writer` makes, or with NULL all that `arrived`. A root has no `share`. */
MUST_CHECK int store_with(struct kept *out, enum kept_kind kind, store_writer *writer,
                          struct share *share, struct change_set *set, const struct spool *arrived);

/* Says `what`, and the command that applies it to `share`; or nothing, if nothing is kept. */
void store_tell(const struct kept *kept, const struct share *share, const char *what);
/* Lets go of one. Unless `keep` that removes it, and otherwise older ones may make way for it. */
void store_release(struct kept *kept, bool keep);

/* kept.c: `cordon kept` prints them, newest first, or removes them. Returns the exit status. */
int kept_list(bool prunes);
/* Removes what is past the bounds, and says so. Spares all that was named at `since` or later. */
void kept_evict(nanos since);
