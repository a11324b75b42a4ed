/* Keeping the stub's fast paths supplied: leases on descriptors, and memos of path lookups. */
#pragma once

#include "sentry/task.h"
#include "vfs/lease.h"

/* Before any guest runs. Without it, nothing else here does anything. */
void fast_paths_init(struct shared_globals *globals);
/* Has stubs ask the sentry every time, though what they hold stays good. */
void fast_paths_suspend(bool suspended);

/* Does what guests have queued. It comes before all else, so nobody can tell that it was put off.
 */
void fast_paths_catch_up(void);

/* After a call on `fd` that a lease might have spared. */
void task_offer_lease(struct task *t, int fd, struct lease_hint hint);
/*
 * Before a read of `len` bytes, which would be quicker from a lent descriptor if it is large or one
 * of many. Returns 0 to go on with the read, or else the call's result: it is to be made again.
 */
int task_lend_for_read(struct task *t, int fd, struct file *file, size_t len);

/* Lets the thread queue calls; stops it; and, as it begins a call of its own, empties its queue. */
void queue_open(struct task *t);
void queue_close(struct host_thread *host);
void queue_rewind(struct host_thread *host);
void queues_drain(uint64_t marked);

/* sys/directories.c: leases the records of a directory that has just been opened to be listed. */
void listing_offer(struct file *file);
