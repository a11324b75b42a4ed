/*
 * The host descriptors that a guest process holds, in order to map or read them: only the sentry's
 * memfds, and regular files opened read-only. They are a cache, indexed by descriptor number.
 * Lending one wakes the guest and waits for it, so templates hold the popular ones for all blanks.
 */
#pragma once

#include "vfs/core/file.h"

struct host_thread;
struct lane;
struct host_process;

#define FD_CACHE_SIZE 64

typedef uint64_t fd_bits;

struct fd_cache {
    uint64_t ids[FD_CACHE_SIZE]; /* of the backings; 0 where unknown */
    fd_bits in_memory;
    unsigned hand; /* the next to replace */
};

/*
 * The descriptor by which `host`, which must be waiting in a notification, can reach the backing
 * until it has followed its next orders. -EINTR if a host signal has withdrawn the notification.
 */
MUST_CHECK int fd_cache_get(struct host_thread *host, const struct backing *backing);
/* The same for a memfd, by a descriptor that mprotect cannot upgrade. Changes `backing->id`. */
MUST_CHECK int fd_cache_get_reader(struct host_thread *host, struct backing *backing);

bool fd_cache_has(const struct host_process *process, uint64_t id);

/* Orders it to close the memfds that its process holds, which keep their pages alive. */
void fd_cache_drop_memfds(struct host_thread *host);

/* Brings a template up to date, before it forks. */
void fd_cache_fill_template(struct lane *lane, struct fd_cache *cache, uint64_t notification);
/* Do the orders of some thread of this process still name that backing? */
bool fd_cache_pins(const struct host_process *process, uint64_t id);
