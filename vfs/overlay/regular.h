/* An overlay's regular files. */
#pragma once

#include "vfs/overlay/node.h"

/* These are operations of the inode. Opening honours O_TRUNC, and may park the call for a lease. */
MUST_CHECK int regular_open(struct dentry *dentry, int flags, struct file **out);
MUST_CHECK int regular_open_exec(struct dentry *dentry, struct file **out);
MUST_CHECK int regular_truncate(struct dentry *dentry, off_t size, bool is_open);
MUST_CHECK int regular_allocate(struct dentry *dentry, int mode, off_t start, off_t end);

/* Copies up a file that is both mapped and open to write: the host's would miss the writes. */
MUST_CHECK int regular_copy_ahead(struct dentry *dentry);
