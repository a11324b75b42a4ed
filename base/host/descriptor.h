/* Descriptors that close themselves, and files in memory for passing bytes to a helper. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

static inline void fd_close_at(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
#define AUTO_CLOSE CLEANUP(fd_close_at)

static inline void stream_close_at(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}
#define AUTO_STREAM CLEANUP(stream_close_at)

static inline void bytes_free_at(char **bytes)
{
    free(*bytes);
}
#define AUTO_BYTES CLEANUP(bytes_free_at)

/* Opens the formatted path with O_CLOEXEC. Or -errno. */
MUST_CHECK PRINTF(2, 3) int open_formatted(int flags, const char *format, ...);
/* A blocking socket that is connected to `path`, without waiting for its backlog. Or -errno. */
MUST_CHECK int unix_stream_to(const char *path);
/* A description of its own for the pipe or terminal at `fd`, with this access mode. Or -errno. */
MUST_CHECK int reopen_nonblocking(int fd, int mode);
/* Writes the first `len` bytes of one file to another. */
MUST_CHECK bool copy_bytes(int to, int from, uint64_t len);

/* A memfd that holds the bytes, or -errno. */
MUST_CHECK int memfd_holding(const void *bytes, size_t len);
/* Appends the whole of a file. 0, or -errno: -EMSGSIZE if it has more than `limit` bytes. */
MUST_CHECK int read_whole(int fd, size_t limit, struct text *out);
