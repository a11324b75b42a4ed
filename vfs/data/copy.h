/* Copying from a host descriptor: a shared file, a memfd or a spill file. */
#pragma once

#include <sys/types.h>

#include "vfs/data/blocks.h"

/* Takes all of a piece, or returns -errno. */
typedef int copy_sink(void *context, const char *bytes, size_t len, off_t offset);

/* Passes on the first `size` bytes, but for the holes. */
MUST_CHECK int descriptor_copy_to(int fd, off_t size, copy_sink *sink, void *context);
/* The same into `to`, which is emptied if that fails. */
MUST_CHECK int descriptor_copy(int fd, struct blocks *to, off_t size);
/* For one range, whose holes it fills. */
MUST_CHECK int descriptor_copy_range(int fd, struct blocks *to, off_t start, off_t end);
