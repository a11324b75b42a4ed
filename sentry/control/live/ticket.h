/* One request of a client, from its first piece to its last reply. */
#pragma once

#include "abi/warden/launch.h"
#include "abi/warden/live.h"
#include "base/fields.h"
#include "base/list.h"
#include "vfs/core/caller.h"

struct ticket {
    struct list link;
    uint64_t id;
    struct text request, reply;
    int fds[LIVE_FDS_MAX]; /* -1 once taken */
    size_t fd_count;
    const struct launch *launch;
    const char *home; /* of a `user` that has one; good while the handler runs */

    /* For a ticket that goes on. `cancel` must free `state`; the ticket is freed after it. */
    void *state;
    void (*cancel)(struct ticket *ticket);
};

/*
 * Runs as a caller that is no process. Returns -errno, or 0 to send `reply`. If it has set
 * `cancel`, that reply is not the last, and ticket_finish must follow from a later callback.
 */
typedef int ticket_handler(struct ticket *ticket);
ticket_handler ticket_exec, ticket_signal, ticket_resize, ticket_ps;
ticket_handler ticket_read, ticket_write, ticket_stat, ticket_list, ticket_mkdir, ticket_symlink,
    ticket_rename, ticket_change, ticket_remove;

/* Sends `error`, or else `reply`, and frees the ticket. */
void ticket_finish(struct ticket *ticket, int error);
/* The pipe that the field `key` names, which is now the caller's; -ENOENT if none, or -EBADF. */
MUST_CHECK int ticket_take_fd(struct ticket *ticket, const char *key);

static inline const char *ticket_text(const struct ticket *ticket, const char *key)
{
    return fields_get(fields_of(&ticket->request), key);
}

static inline int64_t ticket_number(const struct ticket *ticket, const char *key, int64_t otherwise)
{
    return fields_number(fields_of(&ticket->request), key, otherwise);
}

/*
 * Fills in `caller`, which must be released even after a failure, from `user`, `group`, `umask` and
 * `cwd`. `home` keeps the text of `ticket->home`.
 */
MUST_CHECK int ticket_assume_identity(struct ticket *ticket, struct text *home);
