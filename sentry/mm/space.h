/*
 * Address spaces. Each is one host process, and the host keeps its page tables and anonymous
 * memory; the sentry knows only which files it has mapped.
 */
#pragma once

#include "sentry/task/task.h"

/* The host's ids, for the warden's copies of /proc files. 0 if it is not running yet. */
pid_t space_host_pid(const struct space *space);
pid_t task_host_tid(const struct task *t);
/* The process that runs in it, or NULL. After vfork, the parent. */
struct process *space_process(const struct space *space);

/* Access to any process's memory. Each returns the count before the first fault. */
MUST_CHECK size_t space_read(struct space *space, void *dst, guest_ptr src, size_t len);
MUST_CHECK size_t space_write(struct space *space, guest_ptr dst, const void *src, size_t len);

/* Stores to a mapping go unseen. Sets the times of the files that they may have changed in a range.
 */
void space_note_stores(const struct process *process, uint64_t start, uint64_t end);

/*
 * The last step of a handler: has the stub map a file as mmap(2) would, or unmap a range, in the
 * caller's address space. Return the result, which the host's then replaces.
 */
MUST_CHECK long space_map(struct task *t, uint64_t address, uint64_t len, int prot, int flags,
                          struct file *file, uint64_t offset);
MUST_CHECK long space_unmap(struct task *t, uint64_t address, uint64_t len);
/* After RLIMIT_STACK is raised: extends the caller's main stack to match. */
void space_grow_stack(struct task *t);

/* Likewise, has the stub make a host call that the guest's filter allows. */
MUST_CHECK long space_host_call(struct task *t, int nr, uint64_t a0, uint64_t a1, uint64_t a2);

/*
 * Adds the orders for one mapping to the reply of `host`, with the file's rewritten pages in place
 * of its own where that can be done. `file` is NULL for anonymous memory. Fails as fd_cache_get
 * does.
 */
MUST_CHECK int space_order_map(struct host_thread *host, struct order map, struct file *file);
