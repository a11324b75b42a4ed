/* The caller's standard streams, whose descriptions, and so whose O_NONBLOCK, cordon shares. */
#pragma once

#include "base/compiler.h"

/* A description of its own for the pipe or terminal at `fd`, with this access mode. Or -errno. */
MUST_CHECK int reopen_nonblocking(int fd, int mode);
/* The same with the access that `fd` has. -EINVAL unless it is a pipe. */
MUST_CHECK int reopen_pipe(int fd);
