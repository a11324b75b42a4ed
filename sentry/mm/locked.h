/*
 * Locked memory. A guest cannot lock the host's. On a host with no swap it need not, since a page
 * that has been touched stays, so locking is faulting in and keeping count. On any other host it is
 * as if the limit were zero.
 */
#pragma once

#include "sentry/task/task.h"

/* May the caller lock this many bytes in all? 0, -EPERM or -ENOMEM. */
MUST_CHECK int locked_check_limit(const struct task *t, uint64_t bytes);
/* How much of a range is locked. */
uint64_t locked_bytes(struct process *process, uint64_t start, uint64_t end);
/* Much cheaper, but it also counts what has been unmapped since. */
uint64_t locked_at_most(const struct process *process, uint64_t start, uint64_t end);
void locked_forget_all(struct process *process);
