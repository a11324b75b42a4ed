/* The tree of mounts. */
#pragma once

#include <sys/statfs.h>

#include "vfs/core/dentry.h"

/* Makes a mount of a dentry that is in place. One that has no parent becomes the root. */
MUST_CHECK int mount_add(struct dentry *root);
struct dentry *mount_root(void); /* borrowed */

struct mount_info {
    int id, parent_id;
    struct dentry *root;
    const struct filesystem *fs;
};

/* The id of the mount that `dentry` is on, or 0 if it is on none. */
int mount_id(const struct dentry *dentry);
void filesystem_statfs(const struct filesystem *fs, struct statfs *out);

/* The mounts in the order that they were made. False past the last. */
bool mount_describe(size_t index, struct mount_info *out);
