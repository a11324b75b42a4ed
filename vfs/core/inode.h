/*
 * Inodes, and what a file system implements. The core makes Linux's checks, in Linux's order, and
 * then calls an operation. It knows a file system only by these tables.
 */
#pragma once

#include <sys/stat.h>
#include <sys/statfs.h>

#include "vfs/core/file.h"

struct dentry;
struct inode;

struct filesystem {
    const char *type; /* as /proc/mounts names it */
    long magic;       /* as statfs gives it */
    dev_t dev;        /* given with its first inode */
    bool frozen;      /* see freeze.h */
    bool synthetic;   /* names come and go unannounced, so no lookup is cached */
    bool versioned;   /* each change of it is announced; see version.h */
    bool exportable;  /* an inode's number stands for it, so it has a file handle */
    struct lock_manager *lock_manager; /* or NULL; see lock.h */
    /* Fills in the counts of blocks and files. Empty: there are none. */
    void (*statfs)(const struct filesystem *fs, struct statfs *out);
    void (*thawing)(void); /* comes just before it is thawed; may be empty */
};

dev_t filesystem_new_device(void);

/* What a new inode is to be. */
struct inode_spec {
    mode_t mode;
    gid_t gid;
    dev_t rdev;
    const char *target; /* of a symbolic link */
    bool may_exist;     /* its maker would as soon have opened a file that was there */
};

enum {
    ATTR_MODE = 1 << 0,
    ATTR_UID = 1 << 1,
    ATTR_GID = 1 << 2,
    ATTR_ATIME = 1 << 3,
    ATTR_MTIME = 1 << 4,
    ATTR_KILL_SUID = 1 << 5, /* see inode_drop_set_ids */
};

/* A change of attributes. A time may be UTIME_NOW. */
struct iattr {
    unsigned valid;
    mode_t mode;
    uid_t uid;
    gid_t gid;
    struct timespec atime, mtime;
};

/* Why an address space or a process has a reference to a file. */
enum hold {
    HOLD_PATH,    /* it stays the same file, as with each of the others, whatever the host does */
    HOLD_MAPPED,  /* its bytes must stay behind the descriptor that file_backing gave */
    HOLD_SHARED,  /* the host's own file is mapped with MAP_SHARED, and would miss a write */
    HOLD_RUNNING, /* it cannot be written (ETXTBSY) */
};

/*
 * Permissions and types have been checked before any of these is called. Each `out` gets a new
 * reference. An empty slot has the answer that its comment gives, or else does nothing.
 */
struct inode_ops {
    /* `to_change` if the name is about to be made, removed or written to. Empty: ENOENT. */
    int (*lookup)(struct dentry *dir, const char *name, bool to_change, struct dentry **out);
    /* Takes an idle entry out of the cache, and takes over the reference to it. */
    void (*prune)(struct dentry *entry);

    /* A directory has all four of these or none: EPERM. One that fails has changed nothing. */
    int (*create)(struct dentry *dir, const char *name, const struct inode_spec *spec,
                  struct dentry **out); /* any type of file; `out` may be NULL */
    int (*link)(struct dentry *existing, struct dentry *dir, const char *name);
    int (*unlink)(struct dentry *entry); /* a directory too, if it is empty */
    /* Replaces `target`, which may be NULL, or with `exchange` changes places with it. */
    int (*rename)(struct dentry *entry, struct dentry *dir, const char *name, struct dentry *target,
                  bool exchange);
    /* A file that has no name yet. Empty: EOPNOTSUPP. */
    int (*tmpfile)(struct dentry *dir, const struct inode_spec *spec, struct dentry **out);

    /* Makes a file that holds `dentry`. Empty: a device's or a FIFO's own, or else ENXIO. */
    int (*open)(struct dentry *dentry, int flags, struct file **out);
    int (*open_exec)(struct dentry *dentry, struct file **out); /* empty: EACCES */
    /* Returns the target's length; adds no NUL. */
    long (*readlink)(struct inode *link, char *buffer, size_t size);
    /* For /proc's links, which lead to an object rather than a path. */
    int (*jump)(struct inode *link, struct path *out);

    /* Brings the attributes up to date, before they are reported. */
    void (*refresh)(struct inode *inode);
    /* Empty: only the inode's fields change, by setattr_copy. */
    int (*setattr)(struct dentry *dentry, const struct iattr *attr);
    /* Unless it `is_open`, it must first wait or fail as an open would. Empty: EINVAL. */
    int (*truncate)(struct dentry *dentry, off_t size, bool is_open);
    int (*fallocate)(struct dentry *dentry, int mode, off_t start, off_t end); /* EOPNOTSUPP */
    int (*fsync)(struct dentry *dentry);

    /* All three or none: EOPNOTSUPP. Returns the size of the value, which is borrowed. */
    long (*getxattr)(struct inode *inode, const char *name, const void **value);
    /* A NULL `value` removes it. `flags` are setxattr's. */
    int (*setxattr)(struct dentry *dentry, const char *name, const void *value, size_t size,
                    int flags);
    /* The name after `previous`, which it returned, or with NULL the first. NULL after the last. */
    const char *(*listxattr)(struct inode *inode, const char *previous);

    /* Comes before a regular file is judged readable or writable, and may have it withheld.
     * May park the call. */
    int (*vet)(struct inode *inode);
    void (*refused)(const struct dentry *dentry); /* it could not be opened, being withheld */
    void (*hold)(struct inode *inode, enum hold why, int delta);
    /* For changes from outside the sandbox. Comes before each new inotify watch; 0 or -ENOMEM. */
    int (*watch)(struct dentry *dentry);
    void (*notified)(struct inode *inode, const char *name); /* of a change to it, or to `name` */
    void (*unwatched)(struct inode *inode);                  /* its last watch has ended */

    /* The last reference is gone. The block of the heap that it begins is freed afterwards. */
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
    nanos born;                   /* by the real-time clock; 0 if that is not known */
    unsigned open_files, writers; /* counted by a file system whose files are stored */
    /* The pipe of an open FIFO, or the socket bound here. Set and cleared by that object. */
    void *endpoint;
    struct lock_set *locks;  /* NULL while it has no advisory lock */
    struct list file_leases; /* F_SETLEASE's */
    bool linkable;           /* made by O_TMPFILE without O_EXCL, and not yet linked */
    struct list watches;     /* inotify's */
    bool ever_locked;        /* so somebody may wait for one of its files to close */
    uint8_t write_hint;      /* F_SET_RW_HINT's, which is only recorded */
    bool withheld;           /* not even root may read, write, search or run it */
};

/* One reference and link, a fresh number, the time now, and the caller (or root) as owner. */
void inode_init(struct inode *inode, const struct inode_ops *ops, struct filesystem *fs,
                mode_t mode);
struct inode *inode_get(struct inode *inode);
void inode_put(struct inode *inode);
void inode_refresh(struct inode *inode);
/* Comes before its attributes change: revokes what guests were told of them, and sets ctime. */
void inode_begin_change(struct inode *inode);
void inode_stat(struct inode *inode, struct stat *out);
/* May the caller do this (R_OK, W_OK, X_OK)? 0 or -EACCES. See path_permission too. */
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
