/* The files in which changes are kept: their names, finding them, and the bounds on them. */
#pragma once

#include <limits.h>

#include "base/timer.h"

enum kept_kind {
    KEPT_UNWRITTEN,  /* what was to be written or saved, and was not */
    KEPT_UNFINISHED, /* all that a commit set out to write */
    KEPT_VOLUME,     /* the changes to a volume with no mode */
    KEPT_LAYER,      /* a root's layer that is not where --save-changes said */
};

void kept_name(char name[NAME_MAX + 1], enum kept_kind kind, const char *directory, nanos time);
/* Appends to a whole set the path of the directory that it is for. 0 or -errno. */
MUST_CHECK int kept_add_directory(int fd, const char *directory);

struct kept_file {
    char *path;
    char *directory; /* NULL if the file does not say */
    enum kept_kind kind;
    uint64_t size;
    nanos named, modified;
};

/* The user's own that are not in use, newest first. */
struct kept_files {
    struct kept_file *items;
    size_t count;
};

/* Those of one directory, and only in the state directory, since this is on a run's way in. */
struct kept_files kept_find_unfinished(const char *directory);
void kept_files_release(struct kept_files *files);
#define AUTO_KEPT CLEANUP(kept_files_release)

/* Removes what is past the bounds, and says so. Spares all that was named at `since` or later. */
void kept_evict(nanos since);
