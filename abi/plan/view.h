/* What the guest sees of the host: the steps that build its tree, and the files that they share. */
#pragma once

#include "abi/plan/options.h"
#include "abi/warden/launch.h"

struct view_entry {
    struct launch_entry launch; /* all but its strings */
    const char *path, *text;
    const char *host_path; /* of an ENTRY_HOST; absolute */
    enum share_role role;
    bool is_directory; /* likewise */
    const char *turn;  /* of a home: see cmd/homes/store.h */
};

struct view {
    struct view_entry *entries;
    size_t count;
    const char *workdir;
    const char *program;          /* its path inside, or a name to search for */
    const char *caller_directory; /* "" if it is shared, or sharing it is no advice to give */
};

/* The host's path of an entry whose changes are tracked. */
static inline const char *view_share_path(const struct view_entry *entry)
{
    return entry->role == ROLE_ROOT ? "/" : entry->host_path;
}
