/*
 * The host descriptors that a guest process holds, in order to map or read them: only the sentry's
 * memfds, and regular files opened read-only. They are a cache, indexed by descriptor number.
 *
 * Installing one (SECCOMP_IOCTL_NOTIF_ADDFD) waits until the guest has run, so it is never done
 * under the lock. A handler only picks the number, and queues a duplicate of the descriptor in its
 * thread's `transfer`. The thread's reply is then held until the transfer is empty. If a host
 * signal withdraws the notification, what is left is sent when that comes again. Templates hold the
 * popular files, so that most programs start with no transfer at all.
 */
#pragma once

#include "vfs/core/file.h"

struct host_process;
struct host_thread;
struct lane;

#define FD_CACHE_SIZE 64
typedef uint64_t fd_bits;

struct fd_cache {
    uint64_t ids[FD_CACHE_SIZE]; /* of the backings; 0 where unknown */
    fd_bits unsent;              /* have their id, but may still hold what was there before */
    fd_bits in_memory;
    unsigned hand; /* the next to replace */
};

/*
 * The descriptor by which `host` can reach the backing, from its next reply until it has followed
 * that reply's orders. -ENOMEM, or -EBUSY while every number is named by some thread's orders.
 */
MUST_CHECK int fd_cache_get(struct host_thread *host, const struct backing *backing);
/*
 * The same for a memfd, by a descriptor that mprotect cannot upgrade. The warden opens that, so
 * this may park the call. Changes `backing->id`.
 */
MUST_CHECK int fd_cache_get_reader(struct host_thread *host, struct backing *backing);
bool fd_cache_has(const struct host_process *process, uint64_t id);
/* Do the orders of some thread of the process still name that backing? */
bool fd_cache_pins(const struct host_process *process, uint64_t id);
/* Orders it to close the memfds that its process holds, which keep their pages alive. */
void fd_cache_drop_memfds(struct host_thread *host);

/*
 * Has the thread's transfer sent, and then calls host_send_reply. False if this sentry thread may
 * not wait: answer the notification with -EINTR, and it will come again to one that may.
 */
MUST_CHECK bool fd_cache_send(struct host_thread *host, uint64_t notification);
/* The thread has gone. */
void fd_cache_cancel(struct host_thread *host);

/* Brings a template up to date before it forks. If true, lane_on_template_filled will follow. */
MUST_CHECK bool fd_cache_fill_template(struct lane *lane);
