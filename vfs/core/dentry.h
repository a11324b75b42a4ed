/* Names. A dentry is an inode at one place in the tree of mounts, so it stands for a whole path. */
#pragma once

#include "vfs/core/inode.h"

struct dentry *dentry_get(struct dentry *dentry);
void dentry_put(struct dentry *dentry); /* accepts NULL */
struct inode *dentry_inode(const struct dentry *dentry);
bool dentry_is_mount_root(const struct dentry *dentry);
bool dentry_is_deleted(const struct dentry *dentry);
/* Is it `ancestor`, or anywhere below it? */
bool dentry_is_within(const struct dentry *dentry, const struct dentry *ancestor);

static inline void dentry_put_at(struct dentry **dentry)
{
    dentry_put(*dentry);
}
#define AUTO_DENTRY CLEANUP(dentry_put_at)

/* dentry_get and dentry_put, for a reference that has such a reason. Both accept NULL. */
struct dentry *dentry_hold(struct dentry *dentry, enum hold why);
void dentry_unhold(struct dentry *dentry, enum hold why);

/*
 * A new inode that is in no directory. `label` is static, and is what /proc/PID/fd shows: a FIFO's
 * or a socket's as "label:[INODE]", any other as "anon_inode:label". NULL without memory.
 */
MUST_CHECK struct dentry *dentry_anonymous(const char *label, mode_t mode);

/* The same for an inode of the caller's making, to which it takes a reference. Shown as "/name". */
MUST_CHECK struct dentry *dentry_unlinked(const char *name, struct inode *inode);

/* For a lookup whose answer is not cached. Takes over the reference to `inode`. */
MUST_CHECK int dentry_splice(struct dentry *dir, const char *name, struct inode *inode,
                             struct dentry **out);

/* The path as /proc would show it to the caller, with a NUL. Its length, or -ENAMETOOLONG. */
MUST_CHECK long dentry_path(const struct dentry *dentry, char *buffer, size_t size);
/* Likewise for one whose root is `root`. NULL is the sandbox's own, which no chroot moves. */
MUST_CHECK long dentry_path_from(const struct dentry *root, const struct dentry *dentry,
                                 char *buffer, size_t size);
