/* Names. A dentry is an inode at one place in its file system; mount.h has the rest of a path. */
#pragma once

#include "vfs/core/inode.h"

struct dentry *dentry_get(struct dentry *dentry);
void dentry_put(struct dentry *dentry); /* accepts NULL */
struct inode *dentry_inode(const struct dentry *dentry);
bool dentry_is_deleted(const struct dentry *dentry);
/* Is it `ancestor`, or below it in the same file system? */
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
MUST_CHECK struct dentry *dentry_anonymous(struct filesystem *fs, const char *label, mode_t mode);

/* The same for an inode of the caller's making, to which it takes a reference. Shown as "/name". */
MUST_CHECK struct dentry *dentry_unlinked(const char *name, struct inode *inode);

/* For a lookup whose answer is not cached. Takes over the reference to `inode`. */
MUST_CHECK int dentry_splice(struct dentry *dir, const char *name, struct inode *inode,
                             struct dentry **out);
