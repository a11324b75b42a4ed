/*
 * The host's side of a share: the only way by which a change set reaches a host file. A path is
 * resolved beneath the share by the host's kernel, which is told to follow no symbolic link.
 *
 * A set that does not fit in memory is an error. For anything smaller cordon-commit exits, as if it
 * had been killed, which a commit is made to survive (write/commit.h).
 */
#pragma once

#include <fcntl.h>

#include "abi/secrets/names.h"
#include "abi/stored/change_set.h"
#include "base/fields.h"
#include "base/host/message.h"
#include "base/host/procfs.h"

struct share {
    const char *path, *guest_path;
    size_t root_len; /* of `path`, before the slash of what is in it: 0 for /. Set by opening */
    bool in_step; /* it is written through: there are no conflicts, and files are edited in place */
    bool is_home; /* and other runs may be writing it through too */
    bool again;   /* a helper that died may have written part of these changes */
    bool force;   /* the guest's side wins conflicts */

    /* See guard.h. */
    bool guarded;
    struct secrets secrets;
    struct globs release;
    struct words covered;      /* where the guest has other mounts, from the top of this one */
    struct words own_files;    /* that cordon reads, writes or runs for the user; absolute */
    struct words shared_paths; /* as the user spelled them; likewise */
    const char *git_directory; /* that has its configuration, if that is not .git; or NULL */
    bool git_is_unread;        /* git's configuration could name any program */
    bool was_searched;         /* whole, for the host's links with held names, */
    struct words held_links;   /* which are these */

    /* See repository.h. */
    struct share *worktree;          /* of a linked worktree's repository, or NULL */
    struct change_set *worktree_set; /* its changes, which are not yet written */
    struct text withheld;            /* fields: the paths whose repository was not written */

    /* Private. */
    int root;
    mode_t umask;
    const char *file_name; /* of a share that is one file; `root` is then its directory */
    int dir;               /* the one last entered, or -1 */
    bool is_entered;       /* and not only found */
    mode_t dir_mode;       /* to give it back, or 0 */
    char dir_path[PATH_MAX];
};

/* Sets what is given by the fields `hide`, `show`, `release`, `own` and `shared`, and borrows them.
 */
void share_take_options(struct share *share, struct fields options);
struct words words_in(struct fields fields, const char *key);

/* Opens `share->path`, which is absolute and has no link in it. 0 or -errno. */
MUST_CHECK int share_open(struct share *share);
/* Instead, takes over what open_share_root gave another process. */
void share_adopt(struct share *share, int root, bool is_file);

/* A name in a directory. The descriptor is the share's, and good until it is next used. */
struct spot {
    int dir;
    const char *name;
};

/* -ENOENT also if the way is barred by a file or a link. */
MUST_CHECK int share_find(struct share *share, const char *path, struct spot *out);
/* To change a name: makes missing directories, and a read-only one writable until it is left. */
MUST_CHECK int share_enter(struct share *share, const char *path, struct spot *out);
void share_leave(struct share *share);

/* share_find, with a descriptor that is the caller's to close, which is returned. Or -errno. */
MUST_CHECK int share_hold(struct share *share, const char *path, struct spot *out);

/* The absolute path of a file in it. */
struct path_text share_whole_path(const struct share *share, const char *path);
/* The reverse: what follows the share's own path in an absolute one, or NULL. */
const char *path_in_share(const struct share *share, const char *path);
/* The first `len` bytes of an absolute path in it, for matching globs. */
struct shared_path share_part(const struct share *share, const char *whole, size_t len);

/* A link's target and a NUL. Returns its length, or -errno. */
long share_read_link(struct share *share, const char *path, char target[PATH_MAX]);
/* lstat. */
MUST_CHECK int share_stat(struct share *share, const char *path, struct stat *st);
/* Only the mode; 0 if that fails. */
mode_t share_mode(struct share *share, const char *path);
/* A directory's listing, or NULL. */
MUST_CHECK DIR *share_list(struct share *share, const char *path);
/* Opens a regular file or a directory to read, or returns -errno. */
MUST_CHECK int share_read(struct share *share, const char *path);
/* A regular file's bytes and a NUL, to be freed; or NULL, also if there are more than `limit`. */
char *share_contents(struct share *share, const char *path, uint64_t limit, struct stat *st);
/* Has the host the same bytes, or link target, at this path as the change puts there? */
bool share_has_contents(struct share *share, const struct change *change, const struct stat *st);
/* See stamp_of_contents. STAMP_UNSEEN if it cannot be read. */
file_stamp share_stamp_contents(struct share *share, const char *path, const struct stat *st);
/* fsync of a file and the directories above it; or with NULL, syncfs. */
MUST_CHECK int share_sync(struct share *share, const char *path);

/* Writes those that start before `end`. The file is then at least `size` long. 0 or -errno. */
MUST_CHECK int write_pieces(int fd, const struct record *file, uint64_t end, uint64_t size);
/*
 * Appends the others, and adds their bytes to `*done`. Unless `earlier` is -1 it reads the same
 * file, and what that already has in its place is passed over. 0 or -errno.
 */
MUST_CHECK int append_pieces(int fd, int earlier, const struct record *file, uint64_t start,
                             uint64_t *done);
/* Names a file that was opened with O_TMPFILE. */
MUST_CHECK int link_nameless(int fd, int dir, const char *name);
