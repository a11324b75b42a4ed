/* Nameless files for change sets, and the directories that have room for them. */
#pragma once

#include "helpers/commit/share/share.h"

#define FEW_BYTES (2 * MIB) /* in a container, this process's memory counts against the limit */

/* Bytes in memory while they are few, and then wherever there is room. */
struct spool {
    int fd; /* -1 until the first are added */
    uint64_t size;
    size_t next_choice; /* of directory, for when this file can take no more */
    bool in_memory;
};

#define SPOOL_EMPTY ((struct spool){.fd = -1})

/* Adds what one read of `fd` gives. Returns how much that was, or -errno. */
MUST_CHECK long spool_fill(struct spool *spool, int fd);
/* Adds all that is left of `fd`. 0, or -errno; -EFBIG past `limit`. */
MUST_CHECK int spool_fill_all(struct spool *spool, int fd, uint64_t limit);
/* Writes its bytes to `fd`. 0 or -errno. */
MUST_CHECK int spool_copy(int fd, const struct spool *spool);
void spool_release(struct spool *spool);
#define AUTO_SPOOL CLEANUP(spool_release)

/*
 * For writing about `size` bytes in one go: gives it an empty file in the next place that may have
 * room, to be tried until one has. False after the last.
 */
MUST_CHECK bool spool_next(struct spool *spool);
