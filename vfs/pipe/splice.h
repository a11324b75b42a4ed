/*
 * Moving bytes from one file to another. No byte leaves the source until the destination has it,
 * or is sure to take it, so a short write loses nothing.
 */
#pragma once

#include "vfs/core/file.h"

struct splice {
    struct file *in, *out;
    off_t *in_pos, *out_pos; /* NULL: the file's own position */
    bool keep;               /* leave the bytes in `in`, which is a pipe: tee */
    struct file *stalled;    /* after -EAGAIN, the side that was not ready */
};

/* One of the guest's pipes, or of the caller's. */
bool splice_is_pipe(const struct file *file);

/* Moves up to `len` bytes, until either side stops. Returns the count if there is one. */
MUST_CHECK long splice_move(struct splice *splice, size_t len);
