/* A syscall's path argument, with the directory descriptor that it starts from. */
#pragma once

#include "sentry/sys/syscall.h"
#include "vfs/core/path.h"

struct path_arg {
    struct path start; /* borrowed; may be FROM_CWD */
    char text[PATH_MAX];
};

/* `flags` are the call's AT_* flags; the caller has refused those that it does not know. */
MUST_CHECK int path_arg_read(struct task *t, int dir_fd, guest_ptr path, int flags,
                             struct path_arg *out);

/* Yields a new reference. */
MUST_CHECK int path_arg_lookup(struct task *t, int dir_fd, guest_ptr path, int flags,
                               struct path *out);

/* Our own flag, for fchmod and its kin: there is no path, and the descriptor is not O_PATH. */
#define AT_DESCRIPTOR (1 << 30)

/* And for stat: with AT_EMPTY_PATH, a null pointer is an empty path. */
#define AT_NULL_IS_EMPTY (1 << 29)

/* And for RESOLVE_IN_ROOT: even an absolute path starts from the descriptor. */
#define AT_IN_ROOT (1 << 28)
