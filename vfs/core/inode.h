/* Inodes, and what a file system implements. */
#pragma once

#include <sys/stat.h>

#include "vfs/core/file.h"

struct dentry;
struct inode;

struct filesystem {
    const char *type; /* as /proc/mounts names it */
    long magic;       /* as statfs gives it */
    dev_t dev;
    bool read_only, no_exec, no_set_id;
    bool frozen;    /* see freeze.h */
    bool synthetic; /* names come and go unannounced, so no lookup is cached */
    bool layered;   /* it is a `struct layer`, and its inodes are `struct node`s */
};

/* Gives the file system a device number of its own. */
void filesystem_init(struct filesystem *fs, const char *type, long magic);
dev_t filesystem_new_device(void);

/* Permissions have been checked before any of these is called. */
struct inode_ops {
    /* Yields a new reference, or -ENOENT. */
    int (*lookup)(struct inode *dir, const char *name, size_t len, struct inode **out);
    /* Makes a file that holds a new reference to `dentry`. */
    int (*open)(struct dentry *dentry, int flags, struct file **out);
    /* Returns the target's length; adds no NUL. */
    long (*readlink)(struct inode *link, char *buffer, size_t size);
    /* For /proc's links, which lead to an object rather than a path. Yields a new reference. */
    int (*jump)(struct inode *link, struct dentry **out);
    /* Brings the attributes up to date, before they are reported. */
    void (*refresh)(struct inode *inode);
    /* Comes before a regular file is judged readable or writable, and may have it withheld. */
    int (*vet)(struct inode *inode);
    /* The last reference is gone: free the object that embeds the inode. */
    void (*release)(struct inode *inode);
};

struct inode {
    const struct inode_ops *ops;
    struct filesystem *fs;
    unsigned refs;
    mode_t mode;
    uid_t uid;
    gid_t gid;
    nlink_t nlink;
    ino_t ino;
    dev_t dev, rdev;
    off_t size;
    blkcnt_t blocks;
    struct timespec atime, mtime, ctime;
    /* The pipe of an open FIFO, or the socket bound here. Set and cleared by that object. */
    void *endpoint;
    struct lock_set *locks; /* NULL while it has no advisory lock */
    struct list watches;    /* inotify's */
    bool ever_locked;       /* so somebody may wait for one of its files to close */
    uint8_t write_hint;     /* F_SET_RW_HINT's, which is only recorded */
    bool withheld;          /* not even root may read, write, search or run it */
};

/* One reference and link, a fresh number, the time now, and the caller (or root) as owner. */
void inode_init(struct inode *inode, const struct inode_ops *ops, struct filesystem *fs,
                mode_t mode);
struct inode *inode_get(struct inode *inode);
void inode_put(struct inode *inode);
void inode_refresh(struct inode *inode);
void inode_stat(struct inode *inode, struct stat *out);
/* May the caller do this (R_OK, W_OK, X_OK)? 0, -EACCES or -EROFS. */
MUST_CHECK int inode_permission(struct inode *inode, int access);

/* A regular file that holds bytes, unlike those of /proc. */
static inline bool inode_is_storage(const struct inode *inode)
{
    return S_ISREG(inode->mode) && !inode->fs->synthetic;
}

/* These two are true when there is no caller. */
bool caller_capable(int capability);
bool caller_owns(const struct inode *inode); /* or has CAP_FOWNER */
/* May a file of this group stay set-group-ID when the caller changes it? */
bool caller_keeps_setgid(gid_t gid);
