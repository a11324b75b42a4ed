/* The caller's standard streams, unless they are its terminal. */
#pragma once

#include "vfs/core/dentry.h"

/* Before the sentry's filter: sets up what the caller's streams will need. */
void stdio_prepare(void);
/* Wraps the host's descriptors 0, 1 and 2. One that is closed yields NULL. */
MUST_CHECK int stdio_open(struct file *files[3]);
/* Wraps a non-blocking end of a host pipe likewise, and takes it over, even if that fails. */
MUST_CHECK int stdio_adopt_pipe(int fd, struct file **out);

/* While it is held, the caller's terminal, pipes and sockets seem full. Files are still written. */
void stdio_hold_output(bool held);
/* The run is ending: sleeps until the host has everything that the guests have written. */
void stdio_flush(void);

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
