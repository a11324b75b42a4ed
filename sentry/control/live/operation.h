/* One request of a client, from its first piece to its last reply. */
#pragma once

#include "abi/warden/launch.h"
#include "abi/warden/live.h"
#include "base/call.h"
#include "base/fields.h"
#include "base/list.h"
#include "vfs/core/caller.h"

struct live_op {
    struct list link;
    uint64_t id;
    struct text request, reply;
    int fds[LIVE_FDS_MAX]; /* -1 once taken */
    size_t fd_count;
    const struct launch *launch;
    const char *home; /* of a `user` that has one; good while the handler runs */

    /* For an operation that goes on. `cancel` must free `state`; the operation is freed after it.
     */
    void *state;
    void (*cancel)(struct live_op *op);

    /* Private: it waits to be served, or for this flush before it ends with this error. */
    struct call call;
    uint64_t flush;
    int error;
};

/*
 * Runs as a caller that is no process. Returns -errno, or 0 to send `reply`. If it has set
 * `cancel`, that reply is not the last, and op_finish must follow from a later callback.
 */
typedef int op_handler(struct live_op *op);
op_handler op_exec, op_signal, op_resize, op_ps;
op_handler op_read, op_write, op_stat, op_list, op_mkdir, op_symlink, op_rename, op_change,
    op_remove;

/* Sends `error`, or else `reply`, and frees the operation. */
void op_finish(struct live_op *op, int error);
/* The same, once the shares that are written through have all that has been done so far. */
void op_finish_when_flushed(struct live_op *op, int error);
/* The pipe that the field `key` names, which is now the caller's; or -EBADF. */
MUST_CHECK int op_take_fd(struct live_op *op, const char *key);

static inline const char *op_text(const struct live_op *op, const char *key)
{
    return fields_get(fields_of(&op->request), key);
}

static inline int64_t op_number(const struct live_op *op, const char *key, int64_t otherwise)
{
    return fields_number(fields_of(&op->request), key, otherwise);
}

/*
 * Fills in `caller`, which must be released even after a failure, from `user`, `group`, `umask` and
 * `cwd`. `home` keeps the text of `op->home`.
 */
MUST_CHECK int op_assume_identity(struct live_op *op, struct text *home);
