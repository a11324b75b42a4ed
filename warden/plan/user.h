/* Who the guest is, and the accounts that it sees. */
#pragma once

#include "warden/plan/options.h"

struct user {
    uid_t uid;
    gid_t gid;
    gid_t *groups; /* supplementary, in order */
    size_t group_count;
    const char *name, *home;
    const char *passwd, *group; /* the text of those files, for a sandbox without --rootfs */
};

/* Looks -u, or the caller, up in the root's own files. On failure, says why and returns -errno. */
MUST_CHECK int user_choose(struct user *user, const struct options *options);
