/* Builds the view from the options. */
#pragma once

#include "abi/plan/plan.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Opens what is shared. On failure, says why and returns -errno. */
MUST_CHECK int view_build(struct view *view, const struct options *options,
                          const struct user *user);
/*
 * Shares the program if it lies outside the view, and sets `program`. `search_path` is NULL if the
 * user chose the guest's, which then has the last word.
 */
MUST_CHECK int view_add_program(struct view *view, const char *name, const char *search_path,
                                bool host_tools);

/* These take a path of the host's. Is it in /usr or its kin? And outside /usr/local too? */
bool view_is_system(const char *path);
bool view_is_distributions(const char *path);
/* Has the guest that file, at the same path? */
bool view_shows(const struct view *view, const char *path);
/* The innermost of the workspace and the volumes that holds it, or NULL. */
const struct view_entry *view_users_share(const struct view *view, const char *path);

/* For the view's own files. An entry is good until the next is added. */
struct view_entry *view_add(struct view *view, enum entry_kind kind, const char *path);
void view_add_own_directory(struct view *view, const char *path, const struct user *user);
void view_add_system(struct view *view, const struct user *user, bool read_only);
/* One of the system's. Passes over whatever is missing, or is not for every user to read. */
void view_add_public(struct view *view, const char *path, bool read_only);
/* Where the host has what the guest finds at `path`, or NULL. `*share` is the mount. */
const char *view_host_path(const struct view *view, const char *path,
                           const struct view_entry **share);
/* Opens `host_path` and adds it at `path`, or at its own. 0 or -errno, and says nothing. */
MUST_CHECK int view_share(struct view *view, const char *host_path, const char *path);
/* The same, but it follows no link. */
MUST_CHECK int view_share_real(struct view *view, const char *real, const char *path);

static inline bool view_entry_is_mount(const struct view_entry *entry)
{
    return entry->launch.kind == ENTRY_HOST || entry->launch.kind == ENTRY_MEMORY;
}
