/*
 * The byte queue behind pipes and stream sockets.
 *
 * A ring that is shared is lent to the guests between calls, so that they can read and write it
 * themselves (struct shared_ring). Each function here first takes it back, so the sentry always
 * sees a ring that holds still. It is lent again when the sentry's lock is released.
 */
#pragma once

#include <sys/uio.h>

#include "base/loop.h"
#include "vfs/io/io.h"

/* Zero it and set `capacity`, which may change at any time. The rest is private to ring.c. */
struct ring {
    size_t capacity;
    char *data;
    size_t size, used;
    uint64_t consumed;

    struct shared_ring *shared;
    uint64_t (*terms)(struct ring *ring);
    uint32_t id;
    uint64_t loans;
    bool lent;
    bool haunted; /* a guest may yet write to the free part of `data` */
    struct work lending;
};

#define RING_CAPACITY_MAX ((size_t)1024 * 1024)

void ring_release(struct ring *ring);
size_t ring_used(struct ring *ring);
size_t ring_space(struct ring *ring);
uint64_t ring_consumed(struct ring *ring); /* since it was made */

/* Appends up to `max` bytes. Returns the count (0 if full), -EFAULT or -ENOMEM. */
MUST_CHECK long ring_write(struct ring *ring, struct io *from, size_t max);
/* The same in two steps, for the host to fill the room. `len` is not 0, and ignores `capacity`. */
MUST_CHECK int ring_reserve(struct ring *ring, size_t len, struct iovec parts[2]);
void ring_commit(struct ring *ring, size_t len);
/* Copies up to `max` bytes from `skip` bytes in, and leaves them queued. The count, or -EFAULT. */
MUST_CHECK long ring_peek(struct ring *ring, struct io *to, size_t skip, size_t max);
void ring_consume(struct ring *ring, size_t len);
/* Peek and consume. */
MUST_CHECK long ring_read(struct ring *ring, struct io *to, size_t max);

/* What `terms` may grant. Neither should be while somebody waits in the sentry to hear of it. */
enum {
    RING_READS = 1 << 0,
    RING_WRITES = 1 << 1,
    RING_PARTIAL = 1 << 2 /* there may be more to read than it holds */
};

/* Starts lending it, on the terms that hold each time. Returns what a lease calls it, or zeroes. */
struct ring_name ring_share(struct ring *ring, uint64_t (*terms)(struct ring *ring));
/* Takes it back, because its terms are about to change. */
void ring_recall(struct ring *ring);
