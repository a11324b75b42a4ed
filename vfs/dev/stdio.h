/* The caller's standard streams, unless they are its terminal. */
#pragma once

#include "vfs/core/dentry.h"

/* A pipe, socket or device, as opposed to a file. The rest need one. */
bool is_stdio_stream(const struct file *file);

/* As in pipe.h. */
MUST_CHECK long stdio_peek(struct file *file, struct io *to);
void stdio_consume(struct file *file, size_t len);
MUST_CHECK long stdio_capacity(struct file *file);

/* As FIONREAD gives it. */
MUST_CHECK long stdio_unread(struct file *file);
/* A write that raises no SIGPIPE. */
MUST_CHECK long stdio_write_quietly(struct file *file, struct io *from);
MUST_CHECK int stdio_shutdown(struct file *file, int how);
