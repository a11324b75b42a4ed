/* Files whose bytes are in no file system. Their own folders implement these. */
#pragma once

#include "vfs/core/dentry.h"

/* Opens a character device, or a FIFO, whose permissions have been checked. May park the call. */
MUST_CHECK int device_open(struct dentry *dentry, int flags, struct file **out);
MUST_CHECK int fifo_open(struct dentry *dentry, int flags, struct file **out);
