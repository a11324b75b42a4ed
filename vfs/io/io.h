/* A cursor over the buffers of one read or write, in the guest's memory or the sentry's own. */
#pragma once

#include "vfs/io/guest.h"

/* The layout of the guest's struct iovec. */
struct io_segment {
    guest_ptr base;
    size_t len;
};

struct io {
    size_t left; /* bytes not yet moved */
    size_t done; /* bytes moved or skipped */

    /* Private to io.c. */
    char *local;
    struct io_segment one, *many;
    size_t index, offset;
};

#define IO_MAX_BYTES ((size_t)0x7ffff000) /* Linux cuts every transfer to this */

struct io io_local(void *buffer, size_t len);
struct io io_guest(guest_ptr buffer, size_t len);
/* From an iovec array, with Linux's checks. Release it with io_release, or AUTO_IO. */
MUST_CHECK int io_guest_vector(struct io *io, guest_ptr vector, size_t count);
void io_release(struct io *io);
#define AUTO_IO CLEANUP(io_release)

/*
 * Move up to `len` bytes to or from the buffers, and advance. Each returns the count, which is
 * short at the end of the buffers or at a fault; -EFAULT if a fault let nothing through.
 */
MUST_CHECK long io_put(struct io *io, const void *src, size_t len);
MUST_CHECK long io_put_zeroes(struct io *io, size_t len);
MUST_CHECK long io_put_random(struct io *io); /* in all that is left */
MUST_CHECK long io_get(struct io *io, void *dst, size_t len);
/* Skips the next `len` bytes and returns them, if the sentry's own memory has them; else NULL. */
const void *io_take_local(struct io *io, size_t len);
/* All the bytes that are left, if they are in one piece of the mailbox: see guest_mirrored. */
const void *io_mirrored(const struct io *io);

/* Moves the cursor to `done` bytes from the start, forwards or back. */
void io_seek(struct io *io, size_t done);
