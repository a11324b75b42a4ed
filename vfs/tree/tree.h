/*
 * Building the guest's tree, before it starts. Missing mount points and parents are created. A
 * failure ends the run, so what was half built is not taken down.
 */
#pragma once

#include "vfs/core/mount.h"
#include "vfs/overlay/node.h"

/* The first mount is at "/". A `size` of 0 leaves only the sandbox's limits. */
MUST_CHECK int mount_host(const char *path, const struct host_mount *host);
MUST_CHECK int mount_memory(const char *path, mode_t mode, uint64_t size);
/* Takes over the reference to `root`. */
MUST_CHECK int mount_inode(const char *path, struct inode *root);
/* Shows a dentry that is already in the tree, and what is below it, at `path` too. */
MUST_CHECK int mount_bind(const char *path, struct dentry *root);

/*
 * These add to an overlay, even under a read-only mount, and check no permission. A
 * directory that exists is left as it is; a link or a file (root's, mode 0644) replaces a
 * non-directory.
 */
MUST_CHECK int tree_add_directory(const char *path, mode_t mode, uid_t uid, gid_t gid);
MUST_CHECK int tree_add_symlink(const char *path, const char *target);
MUST_CHECK int tree_add_text(const char *path, const char *text);
MUST_CHECK int tree_add_file(const char *path, mode_t mode, const void *bytes, size_t len);
/* An empty one of root's, in place of whatever has that name, which is no mount point. */
MUST_CHECK int tree_replace_directory(const char *path, mode_t mode);
/*
 * A host file or directory that is no mount, so that the guest can replace it. The mount that holds
 * it must be a memory one, and all its grafts are shown alike.
 */
MUST_CHECK int tree_add_graft(const char *path, const struct host_mount *host);
MUST_CHECK int tree_add_device(const char *path, dev_t rdev); /* which anyone may open */
MUST_CHECK int tree_add_socket(const char *path);             /* likewise */
/* Applies to the mount that holds `path`, and not to those below it. */
MUST_CHECK int mount_make_read_only(const char *path);

/* Bounds the data of the file system that holds `dentry`, if that has any. */
void tree_limit_size(const struct dentry *dentry, uint64_t bytes);
