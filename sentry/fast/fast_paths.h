/* Keeping the stub's fast paths supplied: leases on descriptors, and memos of path lookups. */
#pragma once

#include "sentry/task/task.h"
#include "vfs/core/lease.h"

/* Before any guest runs. Without it, nothing else here does anything. */
void fast_paths_init(struct shared_globals *globals);

/* After a call of the task's own has its result: gives its stub what may spare the next one. */
void fast_paths_after_call(struct task *t, long result);

/*
 * Before a read of `len` bytes, which would be quicker from a lent descriptor if it is large or one
 * of many. Returns 0 to go on with the read, or else the call's result: it is to be made again.
 */
int task_lend_for_read(struct task *t, struct file *file, size_t len);

/* sys/directories.c: leases the records of a directory that has just been opened to be listed. */
void listing_offer(struct file *file);
