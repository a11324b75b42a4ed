/* Advisory locks: flock(2)'s, and the record locks of processes and of open files. */
#pragma once

#include <fcntl.h>

#include "vfs/core/fd_table.h"

/* flock(2). May park the call. */
MUST_CHECK int lock_whole_file(struct file *file, int operation);

/* `table` owns a POSIX lock; without one, the open file owns it. Setting may park the call. */
MUST_CHECK int lock_set_record(struct file *file, const struct fd_table *table,
                               const struct flock *request, bool wait);
MUST_CHECK int lock_test_record(struct file *file, const struct fd_table *table,
                                struct flock *request);

/* A descriptor of `table` for `file` is closing, which drops the table's locks on that inode. */
void locks_on_close(struct file *file, const struct fd_table *table);

/* /proc/locks: those that are held, without the calls that wait for them. */
void locks_show(struct text *out);
