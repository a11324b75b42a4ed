/* The one count of what leaves through the caller's streams and terminal. */
#pragma once

#include "vfs/io/io.h"

/* Runs `write` on as much of `from` as the limit allows. Past it, the result is -EPIPE. */
MUST_CHECK long output_write(struct io *from, long (*write)(void *context, struct io *from),
                             void *context);
