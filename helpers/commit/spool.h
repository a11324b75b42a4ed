/* Nameless files for change sets, and the directories that have room for them. */
#pragma once

#include "helpers/commit/site.h"

/*
 * The directories to try, in order: the user's state directory, which is "" if there is none, and
 * then those that all users share. NULL past the last.
 */
const char *spool_directory(size_t choice);
/* A file of mode 0600 in one of them. Makes the state directory if need be. Or -errno. */
MUST_CHECK int spool_open_in(size_t choice);

/* For a container, which must leave nothing on its node: not even the state directory. */
void spool_leave_no_trace(void);
bool spool_leaves_no_trace(void);
/* A container's writable directory, to use instead of a tmpfs, which counts against its memory. */
void spool_offer(const char *directory);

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
