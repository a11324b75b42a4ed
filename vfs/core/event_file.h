/* What eventfd, timerfd, epoll and their kin share: a file with no name and a queue of its own. */
#pragma once

#include "vfs/core/inode.h"

/* For what is in no file system at all. */
extern struct filesystem anonymous_inodes;

struct event_file {
    struct file file;
    struct wait_queue queue;
};

/*
 * Allocates `size` zeroed bytes that begin with an event file, open for reading and writing.
 * `label` is as for dentry_anonymous, and of `flags` only O_NONBLOCK counts. NULL without memory.
 */
MUST_CHECK void *event_file_new(size_t size, const struct file_ops *ops, const char *label,
                                int flags);
/* Seeking succeeds, and moves nothing. */
off_t seek_nowhere(struct file *file, off_t pos, off_t offset, int whence);
/* Hands a reader one 64-bit counter. Returns its size, or -EFAULT. */
MUST_CHECK long put_counter(struct io *to, uint64_t value);
