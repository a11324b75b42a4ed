/*
 * Locked memory. A guest cannot lock the host's. On a host with no swap it need not, since a page
 * that has been touched stays, so locking is faulting in and keeping count. On any other host it is
 * as if the limit were zero.
 */
#pragma once

#include "sentry/mm/mm.h"

struct range {
    uint64_t start, end;
};

/* The last step of a handler. -ENOMEM if more than `limit` bytes would then be locked. */
MUST_CHECK int locked_add(struct host_thread *host, struct range range, bool populate,
                          uint64_t limit);
MUST_CHECK int locked_add_all(struct host_thread *host, bool populate, uint64_t limit);
void locked_forget(struct mm *mm, uint64_t start, uint64_t end);

/* How much of a range is locked. */
uint64_t locked_bytes(struct mm *mm, uint64_t start, uint64_t end);
/* Much cheaper, but it also counts what has been unmapped since. */
uint64_t locked_at_most(const struct mm *mm, uint64_t start, uint64_t end);
