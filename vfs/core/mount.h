/*
 * Mounts, and paths. A dentry is a name within one file system. A mount shows the tree below one
 * dentry, over a dentry of another mount, which stays as it is underneath. A file system may be
 * mounted many times, so only the two together, a `struct path`, are a place in the guest's tree.
 *
 * What a mount forbids is checked by the core, before a file system hears of the call.
 * A mount is never removed, so a path holds a reference only to its dentry.
 */
#pragma once

#include "vfs/core/dentry.h"

struct mount {
    struct list link; /* on `all_mounts` */
    int id;
    struct dentry *root;
    struct path point;       /* what it covers; none for the first */
    struct mount *next_here; /* another that covers the same dentry, in some other mount */
    bool read_only, no_exec, no_set_id;
};

extern struct list all_mounts; /* in the order that they were made */
/* Stands for the mount of what is in no tree, such as a pipe or a memfd. Its id is 0. */
extern struct mount internal_mount;

/*
 * Shows `root` at `point`, which no mount covers yet and which stays in the name cache from now on.
 * With no `point`, it becomes the root of the tree. NULL without memory.
 */
MUST_CHECK struct mount *mount_new(struct path point, struct dentry *root);
struct path mount_root(void); /* borrowed */
void mount_statfs(const struct mount *mount, const struct filesystem *fs, struct statfs *out);

static inline struct path path_get(struct path path)
{
    dentry_get(path.dentry);
    return path;
}

/* Accepts a path that is none, and leaves one. */
static inline void path_put(struct path *path)
{
    dentry_put(TAKE(path->dentry));
}
#define AUTO_PATH CLEANUP(path_put)

/* Moves a reference out of `path`. */
static inline struct path path_take(struct path *path)
{
    return (struct path){path->mount, TAKE(path->dentry)};
}

static inline struct inode *path_inode(struct path path)
{
    return dentry_inode(path.dentry);
}

static inline bool path_equal(struct path a, struct path b)
{
    return a.mount == b.mount && a.dentry == b.dentry;
}

static inline bool path_is_mount_root(struct path path)
{
    return path.dentry == path.mount->root;
}

/* These two borrow. What is seen at `path`: the root of the top mount there, or else itself. */
struct path path_follow_mounts(struct path path);
/* From a mount's root to what it covers, and otherwise to the parent. None at the top. */
struct path path_step_up(struct path path);
/* Is it `ancestor`, or anywhere below it? */
bool path_is_within(struct path path, struct path ancestor);

/* inode_permission, and what the mount forbids: 0, -EACCES or -EROFS. */
MUST_CHECK int path_permission(struct path path, int access);

/* The root that the caller sees; borrowed. */
struct path caller_root(void);
/* The path as /proc would show it to the caller, with a NUL. Its length, or -ENAMETOOLONG. */
MUST_CHECK long path_text(struct path path, char *buffer, size_t size);
/* Likewise for one whose root is `root`. None is the sandbox's own, which no chroot moves. */
MUST_CHECK long path_text_from(struct path root, struct path path, char *buffer, size_t size);
