/* The files in which changes are kept: their places, their names, and finding them. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/timer.h"

enum kept_kind {
    KEPT_UNWRITTEN,  /* what was to be written or saved, and was not */
    KEPT_UNFINISHED, /* all that a commit set out to write */
    KEPT_VOLUME,     /* the changes to a volume with no mode */
    KEPT_LAYER,      /* a root's layer that is not where --save-changes said */
};

extern const struct kept_spelling {
    const char *suffix, *label;
} kept_kinds[KEPT_LAYER + 1];

/*
 * The directories to try, in order: the user's state directory, and then those that all users
 * share. One that the host lacks may be "". NULL past the last.
 */
#define KEPT_PLACES 5
const char *kept_place(size_t choice);

bool kept_is_named_for(const char *name, const char *directory);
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

/* The user's own that are not in use. */
struct kept_files {
    struct kept_file *items;
    size_t count;
};

/* Sets `kind` and `named`. Returns the length of the directory's own name, or -1 if it is none. */
int kept_parse_name(const char *name, struct kept_file *file);
/* Returns it locked, or -1 if it is in use or is not the caller's. */
MUST_CHECK int kept_open_idle(int dir, const char *name, struct stat *st);
/* With a `directory`, adds only the commits to it that were cut short, and reads no file. */
void kept_find_in(struct kept_files *files, const char *place, const char *directory);
void kept_files_release(struct kept_files *files);
#define AUTO_KEPT CLEANUP(kept_files_release)

/* Tells the user of each commit to `directory` that was cut short. It is on a run's way in, and so
 * looks only in the state directory. */
void kept_remind(const char *directory);
