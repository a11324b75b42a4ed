/* Nameless files for change sets, and the directories that have room for them. */
#pragma once

#include "helpers/commit/share/share.h"

/* Bytes in memory while they are few, and then wherever there is room. */
struct spool {
    int fd; /* -1 until the first are added */
    uint64_t size;
    size_t next_choice; /* of directory, for when this file can take no more */
};

#define SPOOL_EMPTY ((struct spool){.fd = -1})

/* Adds what one read of `fd` gives. Returns how much that was, or -errno. */
MUST_CHECK long spool_fill(struct spool *spool, int fd);
/* Adds all that is left of `fd`. 0, or -errno; -EFBIG past `limit`. */
MUST_CHECK int spool_fill_all(struct spool *spool, int fd, uint64_t limit);
void spool_release(struct spool *spool);
#define AUTO_SPOOL CLEANUP(spool_release)

/* Fills an empty file, and may be asked again with another. 0 or -errno. */
typedef int spool_writer(int fd, const void *context);
/* Returns a nameless file that `writer` has filled with about `size` bytes, or -errno. */
MUST_CHECK int spool_make(uint64_t size, spool_writer *writer, const void *context);
