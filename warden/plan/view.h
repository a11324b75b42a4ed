/* What the guest sees of the host: the steps that build its tree, and the files that they share. */
#pragma once

#include "abi/warden/launch.h"
#include "warden/plan/user.h"

/* What a mount is to --diff, --commit and --save-changes. */
enum share_role {
    ROLE_VOLUME,
    ROLE_WORKSPACE,
    ROLE_REPOSITORY, /* that of a workspace that is a linked git worktree */
    ROLE_ROOT,       /* where there is no workspace */
};

struct view_entry {
    struct launch_entry launch; /* all but its strings */
    const char *path, *text;
    const char *host_path; /* of an ENTRY_HOST; absolute */
    enum share_role role;
    bool is_directory; /* likewise */
};

struct view {
    struct view_entry *entries;
    size_t count;
    const char *workdir;
    const char *program;          /* its path inside, or a name to search for */
    const char *caller_directory; /* "" if it is shared, or sharing it is no advice to give */
};

/* Opens what is shared. On failure, says why and returns -errno. */
MUST_CHECK int view_build(struct view *view, const struct options *options,
                          const struct user *user);
/* Shares the program if it lies outside the view, and sets `program`. */
MUST_CHECK int view_add_program(struct view *view, const char *name, const char *search_path);
void view_close(struct view *view);

/* Files in procfs and its kin stand for the host kernel's state, and a read can act on it. */
bool is_kernel_file(int fd);

/* For the view's own files. An entry is good until the next is added. */
struct view_entry *view_add(struct view *view, enum entry_kind kind, const char *path);
void view_add_system(struct view *view, const struct user *user, bool read_only);
/* `path` made absolute from `base`, with no ".", ".." or spare slash. Links are not followed. */
char *view_clean_path(const char *base, const char *path);
/* Where the host has what the guest finds at `path`, or NULL. `*share` is the mount. */
const char *view_host_path(const struct view *view, const char *path,
                           const struct view_entry **share);
/* Opens `host_path` and adds it at `path`, or at its own. 0 or -errno, and says nothing. */
MUST_CHECK int view_share(struct view *view, const char *host_path, const char *path);
