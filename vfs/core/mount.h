/* Building the guest's tree, before it starts. Missing mount points and parents are created. */
#pragma once

#include <sys/statfs.h>

#include "abi/secrets/names.h"
#include "vfs/core/dentry.h"

struct host_mount {
    /*
     * A directory (O_PATH will do), or one regular file open for reading; the mount takes it over.
     * The caller has checked that it is not in procfs, sysfs or the like.
     */
    int fd;
    bool read_only;   /* writes fail with EROFS, rather than go to the memory layer */
    bool public_only; /* withholds what the host would not let every user read */
    bool stacked;     /* it is part of the root, which packs lie over; see vfs/host/stacked.h */
    /* Files of `host_uid` and `host_gid` appear to belong to `uid` and `gid`. */
    uid_t host_uid, uid;
    gid_t host_gid, gid;
    /* What to hide in it, or NULL; and its own paths, if so. These must last. */
    const struct secrets *secrets;
    const char *host_path, *guest_path;
    bool system; /* it holds the system's programs, rather than the user's work */
};

/* The first mount is at "/". A `size` of 0 leaves only the sandbox's limits. */
MUST_CHECK int mount_host(const char *path, const struct host_mount *host);
MUST_CHECK int mount_memory(const char *path, mode_t mode, uint64_t size);
/* Takes over the reference to `root`. */
MUST_CHECK int mount_inode(const char *path, struct inode *root);

/*
 * These furnish the memory layer, even under a read-only mount, and check no permission. A
 * directory that exists is left as it is; a link or a file (root's, mode 0644) replaces a
 * non-directory.
 */
MUST_CHECK int mount_directory(const char *path, mode_t mode, uid_t uid, gid_t gid);
MUST_CHECK int mount_symlink(const char *path, const char *target);
MUST_CHECK int mount_text(const char *path, const char *text);
/*
 * A host file or directory that is no mount, so that the guest can replace it. The mount that holds
 * it must be a memory one, and all its grafts are shown alike.
 */
MUST_CHECK int mount_graft(const char *path, const struct host_mount *host);
MUST_CHECK int mount_device(const char *path, mode_t mode, dev_t rdev);
/* Applies to the mount that holds `path`, and not to those below it. */
MUST_CHECK int mount_make_read_only(const char *path);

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
