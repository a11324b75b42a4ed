/* Which files of a share are git's, which of them it runs or obeys, and what else it runs. */
#pragma once

#include "abi/helpers/repository.h"
#include "helpers/commit/share/share.h"

/* Finds the git directories of a set's changes, quickest in their order. Give the first two. */
struct git_finder {
    struct share *share;
    const struct change_set *set;
    const char *last; /* the path last asked about */
    bool found;
    size_t len; /* how much of that path is its git directory's, with the slash */
};

/* Most directories in a git directory are GIT_FILE_PLAIN. */
enum git_file git_file_of(struct git_finder *finder, const struct change *change);
/* The same for a regular file, by its path from the git directory. */
enum git_file git_kind_in_directory(const char *path);
/* Does the set remove the git directory that was last found? */
bool git_is_removed(const struct git_finder *finder);
/* Must it be held back, whatever it holds? What need not be is for repository.h to judge. */
bool git_would_obey(struct git_finder *finder, const struct change *change, mode_t host_type);

/*
 * Is `path` a repository's hooks, or the settings of what could become one? Or would making it turn
 * files that the host already has into those?
 */
bool git_would_run(struct share *share, const struct change_set *set, const char *path);
/* Is this new or removed file of the kind that `git init` and `git worktree` deal in, and no more?
 */
bool git_is_harmless(struct share *share, const struct change_set *set, const struct change *change,
                     bool directory_is_held);

/* Is the directory that is `len` bytes of `path`, with its slash, a worktree or a bare repository?
 */
bool git_starts_at(struct share *share, const struct change_set *set, const char *path, size_t len);
/*
 * Visits, by absolute paths, what git's configuration has it run or read in the repositories above,
 * at and below the top of the share. Sets the share's `git_is_unread` if that cannot be known.
 */
void git_each_program(struct share *share, const struct change_set *set,
                      void (*visit)(void *context, const char *path), void *context);
