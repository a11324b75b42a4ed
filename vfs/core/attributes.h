/* Changing an inode's mode, owner, times and storage, as the caller. */
#pragma once

#include "vfs/core/mount.h"

#define EXECUTE_BITS (S_IXUSR | S_IXGRP | S_IXOTH)

MUST_CHECK int vfs_chmod(struct path path, mode_t mode);
/* An id of -1 is left as it is. */
MUST_CHECK int vfs_chown(struct path path, uid_t uid, gid_t gid);
/* The access time, then the modification time; each may be UTIME_NOW or UTIME_OMIT. */
MUST_CHECK int vfs_utimes(struct path path, const struct timespec times[2]);

/* `size` is not negative. By name, it may park the call for a lease. */
MUST_CHECK int vfs_truncate(struct path path, off_t size);
MUST_CHECK int file_truncate(struct file *file, off_t size);
/* fallocate; the first is for madvise, and checks neither `mode` nor permissions. */
MUST_CHECK int dentry_allocate(struct dentry *dentry, int mode, off_t offset, off_t len);
MUST_CHECK int file_allocate(struct file *file, int mode, off_t offset, off_t len);
MUST_CHECK int file_sync(const struct file *file);

/* For a file system's `setattr`, after it has set ctime. */
void setattr_copy(struct inode *inode, const struct iattr *attr);
/* What a write or a change of owner does to the set-user-ID and set-group-ID bits. */
void inode_drop_set_ids(struct inode *inode);
