/* Advisory locks: flock(2)'s, and the record locks of processes and of open files. */
#pragma once

#include <fcntl.h>

#include "vfs/core/fd_table.h"

#define END_OF_FILE INT64_MAX

enum lock_kind {
    LOCK_OF_PROCESS,
    LOCK_OF_FILE,
    LOCK_WHOLE
};

struct lock_range {
    enum lock_kind kind;
    void *owner; /* a table of descriptors for LOCK_OF_PROCESS, and otherwise an open file */
    short type;
    pid_t pid;
    off_t first, last;
};

/*
 * For a file system whose locks bind others than this sandbox. It has the last word on each lock
 * that none in the sandbox is in the way of. `set` and `test` may park the call.
 */
struct lock_manager {
    /* Unlocks too. -EAGAIN if another has it. */
    int (*set)(struct lock_manager *manager, struct file *file, const struct lock_range *wanted);
    /* Replaces `range` with the lock that is in its way, or with one of type F_UNLCK. */
    int (*test)(struct lock_manager *manager, struct file *file, struct lock_range *range);
    int (*wait)(struct lock_manager *manager); /* until it is worth trying again */
    /* As locks_on_close. For an open file's locks there are its close hooks. */
    void (*table_closed)(struct lock_manager *manager, const struct inode *inode,
                         const struct fd_table *table);
};

/* flock(2). May park the call. */
MUST_CHECK int lock_whole_file(struct file *file, int operation);

/* `table` owns a POSIX lock; without one, the open file owns it. Setting may park the call. */
MUST_CHECK int lock_set_record(struct file *file, const struct fd_table *table,
                               const struct flock *request, bool wait);
MUST_CHECK int lock_test_record(struct file *file, const struct fd_table *table,
                                struct flock *request);

/* A descriptor of `table` for `file` is closing, which drops the table's locks on that inode. */
void locks_on_close(struct file *file, const struct fd_table *table);

/* The first lock of this range's owner that lies in it, or NULL. */
const struct lock_range *lock_first_owned(const struct inode *inode,
                                          const struct lock_range *range);

/* /proc/locks: those that are held, without the calls that wait for them. */
void locks_show(struct text *out);
