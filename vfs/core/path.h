/*
 * Resolving and opening paths, as the caller. `start` is FROM_CWD for the working directory. With
 * no caller, as during boot, everything is permitted and paths start at the root.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>

#include "vfs/core/mount.h"

#define FROM_CWD ((struct path){0})

enum {
    PATH_NOFOLLOW = 1 << 0, /* do not follow a link in the last component */
    PATH_DIRECTORY = 1 << 1,
    PATH_EMPTY = 1 << 2, /* "" names `start` */
    PATH_ENTRY = 1 << 3, /* the last component is to be made or removed: never follow it */
    PATH_WRITE = 1 << 4, /* it is about to be written to */

    /* openat2's RESOLVE_* flags. */
    PATH_NO_XDEV = 1 << 8,
    PATH_NO_MAGICLINKS = 1 << 9,
    PATH_NO_SYMLINKS = 1 << 10,
    PATH_BENEATH = 1 << 11,
    PATH_IN_ROOT = 1 << 12,
};

#define PATH_FROM_RESOLVE(resolve) ((unsigned)(resolve) << 8)

/* The kernel's O_LARGEFILE, which libc defines as 0; and the flags that open(2) heeds. */
#define OPEN_LARGEFILE  0100000
#define OPEN_PATH_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define OPEN_FLAGS                                                                                 \
    (OPEN_PATH_FLAGS | O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK | \
     O_SYNC | O_ASYNC | O_DIRECT | OPEN_LARGEFILE | O_NOATIME | O_TMPFILE)

/* Where a path leads, whether or not anything is there. */
struct location {
    struct path dir;   /* owned */
    struct path found; /* owned; none if `dir` has no such name */
    enum {
        LAST_NAME,
        LAST_DOT,
        LAST_DOT_DOT,
        LAST_NONE, /* the path ended in the root, or in one of /proc's links */
    } last;
    bool slash; /* it ended in '/' */
    char name[NAME_MAX + 1];
};

/* `out` starts as zeroes, and must be released even after a failure. */
MUST_CHECK int path_locate(struct path start, const char *path, unsigned flags,
                           struct location *out);
void location_release(struct location *location);
#define AUTO_LOCATION CLEANUP(location_release)

/* Each yields a new reference. */
MUST_CHECK int path_lookup(struct path start, const char *path, unsigned flags, struct path *out);
MUST_CHECK int path_open(struct path start, const char *path, int flags, mode_t mode,
                         struct file **out);
MUST_CHECK int path_open_confined(struct path start, const char *path, int flags, mode_t mode,
                                  unsigned path_flags, struct file **out);
/* Makes a directory, too. `out` may be NULL. */
MUST_CHECK int path_mknod(struct path start, const char *path, mode_t mode, dev_t rdev,
                          struct path *out);

MUST_CHECK int path_symlink(struct path start, const char *path, const char *target);
MUST_CHECK int path_link(struct path start, const char *path, struct path existing);
/* rmdir if it is to be a `directory`, and otherwise unlink. */
MUST_CHECK int path_remove(struct path start, const char *path, bool directory);
/* Both locations were found with PATH_ENTRY. `flags` are renameat2's, already checked. */
MUST_CHECK int location_rename(const struct location *from, const struct location *to,
                               unsigned flags);

/*
 * Unless it is NULL, it hears of each path, spelt as the guest gave it, that was not found from the
 * root or the working directory. It must not resolve paths itself.
 */
extern void (*miss_observer)(const char *path);
/* Unless it is NULL, it may find a file for a last name that is missing. 0, -ENOENT or a wait. */
extern int (*miss_supplier)(const struct location *at, struct path *out);

/* Makes the missing last component, with the caller's umask and group. `out` may be NULL. */
MUST_CHECK int location_create(const struct location *at, struct inode_spec spec, struct path *out);
/* O_TMPFILE: a regular file on the file system of `dir`, with no name yet. */
MUST_CHECK int path_create_unnamed(struct path dir, mode_t mode, bool linkable, struct path *out);

/* Opens what has been looked up, with open(2)'s checks. May park the call. */
MUST_CHECK int dentry_open(struct path found, int flags, struct file **out);
/* Opens a program or an interpreter for reading: it needs X_OK, and not R_OK. */
MUST_CHECK int dentry_open_exec(struct path found, struct file **out);

/* Unless it is NULL, it is told of each attempt to open a file that exists, O_PATH aside. */
extern void (*open_observer)(struct path found, int flags, int error);
