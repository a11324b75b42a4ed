/* The one count of what leaves through the caller's streams and terminal. */
#pragma once

#include "vfs/stream/host_io.h"

extern bool output_held; /* see stdio_hold_output */

/* Writes as much of `from` as the limit allows, or past it gives -EPIPE. `pos` is for a file. */
MUST_CHECK long output_write(struct host_stream *stream, struct io *from, off_t *pos);
/* Lets `bytes` out in all, and calls `exceeded` at the first byte more. */
void stdio_limit_output(uint64_t bytes, void (*exceeded)(void));
