/* Pipes, and the FIFOs that give them names. */
#pragma once

#include "vfs/core/file.h"

/* `flags` may hold O_NONBLOCK and O_DIRECT. Yields the reading end, then the writing end. */
MUST_CHECK int pipe_create(int flags, struct file *ends[2]);

/* The rest need a file for which this is true. */
bool is_pipe(const struct file *file);

size_t pipe_capacity(const struct file *file);
/* Rounds up as F_SETPIPE_SZ does, and returns the new capacity. */
MUST_CHECK long pipe_set_capacity(struct file *file, unsigned bytes);

/* As a read, but the bytes stay queued until they are consumed. Packets lose nothing. */
MUST_CHECK long pipe_peek(struct file *file, struct io *to);
void pipe_consume(struct file *file, size_t len);
/* How much one write is sure to take: a positive count, -EAGAIN, or -EPIPE with its signal. */
MUST_CHECK long pipe_room(struct file *file);
