#include "vfs/core/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "vfs/core/caller.h"
#include "vfs/core/inotify.h"
#include "vfs/core/name_cache.h"
#include "vfs/core/version.h"

void inode_drop_set_ids(struct inode *inode)
{
    inode->mode &= ~S_ISUID;
    if ((inode->mode & S_IXGRP) || !caller_keeps_setgid(inode->gid))
        inode->mode &= ~S_ISGID;
}

static struct timespec time_or_now(struct timespec time, struct timespec now)
{
    return time.tv_nsec == UTIME_NOW ? now : time;
}

void setattr_copy(struct inode *inode, const struct iattr *attr)
{
    if (attr->valid & ATTR_MODE)
        inode->mode = (inode->mode & S_IFMT) | (attr->mode & ALLPERMS);
    if (attr->valid & ATTR_KILL_SUID)
        inode_drop_set_ids(inode);
    if (attr->valid & ATTR_UID)
        inode->uid = attr->uid;
    if (attr->valid & ATTR_GID)
        inode->gid = attr->gid;
    if (attr->valid & ATTR_ATIME)
        inode->atime = time_or_now(attr->atime, inode->ctime);
    if (attr->valid & ATTR_MTIME)
        inode->mtime = time_or_now(attr->mtime, inode->ctime);
}

static int setattr(struct dentry *dentry, struct iattr attr)
{
    struct inode *inode = dentry->inode;
    unsigned set = attr.valid & ~ATTR_KILL_SUID;
    int error = 0;

    if (inode->ops->setattr) {
        error = inode->ops->setattr(dentry, &attr);
    } else {
        inode_begin_change(inode);
        setattr_copy(inode, &attr);
    }
    if (!error && set)
        inotify_report(dentry, set == ATTR_ATIME   ? IN_ACCESS
                               : set == ATTR_MTIME ? IN_MODIFY
                                                   : IN_ATTRIB);
    return error;
}

int vfs_chmod(struct path path, mode_t mode)
{
    struct inode *inode = path_inode(path);

    if (path.mount->read_only)
        return -EROFS;
    if (S_ISLNK(inode->mode))
        return -EOPNOTSUPP;
    if (!caller_owns(inode) || (inode->fs->synthetic && !S_ISCHR(inode->mode)))
        return -EPERM;
    if (!caller_keeps_setgid(inode->gid))
        mode &= ~S_ISGID;
    if (S_ISDIR(inode->mode) && (inode->mode & ~mode & EXECUTE_BITS))
        paths_outdate();
    return setattr(path.dentry, (struct iattr){ATTR_MODE, .mode = mode});
}

static bool may_chown(const struct inode *inode, uid_t uid, gid_t gid)
{
    if (caller_capable(CAP_CHOWN) || (uid == (uid_t)-1 && gid == (gid_t)-1))
        return true;
    return caller->cred->fsuid == inode->uid && (uid == (uid_t)-1 || uid == inode->uid) &&
           (gid == (gid_t)-1 || gid == inode->gid || cred_in_group(caller->cred, gid));
}

int vfs_chown(struct path path, uid_t uid, gid_t gid)
{
    struct inode *inode = path_inode(path);
    bool drops_ids = !S_ISDIR(inode->mode) && (inode->mode & (S_ISUID | S_ISGID));

    if (path.mount->read_only)
        return -EROFS;
    if (!may_chown(inode, uid, gid) || (drops_ids && !caller_owns(inode)))
        return -EPERM;
    if (S_ISDIR(inode->mode) &&
        ((uid != (uid_t)-1 && uid != inode->uid) || (gid != (gid_t)-1 && gid != inode->gid)))
        paths_outdate();

    unsigned valid = (uid != (uid_t)-1 ? ATTR_UID : 0) | (gid != (gid_t)-1 ? ATTR_GID : 0) |
                     (drops_ids ? ATTR_KILL_SUID : 0);

    return setattr(path.dentry, (struct iattr){valid, .uid = uid, .gid = gid});
}

static bool time_valid(struct timespec time)
{
    return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
           (time.tv_nsec >= 0 && time.tv_nsec < SECOND);
}

int vfs_utimes(struct path path, const struct timespec times[2])
{
    struct inode *inode = path_inode(path);
    bool touch = times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW;

    if (!time_valid(times[0]) || !time_valid(times[1]))
        return -EINVAL;
    if (path.mount->read_only)
        return -EROFS;

    int error = caller_owns(inode) ? 0 : touch ? path_permission(path, W_OK) : -EPERM;
    unsigned valid = (times[0].tv_nsec != UTIME_OMIT ? ATTR_ATIME : 0) |
                     (times[1].tv_nsec != UTIME_OMIT ? ATTR_MTIME : 0);

    return error
               ?: setattr(path.dentry, (struct iattr){valid, .atime = times[0], .mtime = times[1]});
}

int vfs_truncate(struct path path, off_t size)
{
    struct inode *inode = path_inode(path);

    if (!S_ISREG(inode->mode))
        return S_ISDIR(inode->mode) ? -EISDIR : -EINVAL;

    int error = path_permission(path, W_OK);

    return error ?: inode->ops->truncate ? inode->ops->truncate(path.dentry, size, false) : -EINVAL;
}

int file_truncate(struct file *file, off_t size)
{
    const struct inode_ops *ops = file_inode(file)->ops;

    return ops->truncate && file_writable(file) ? ops->truncate(file->dentry, size, true) : -EINVAL;
}

int dentry_allocate(struct dentry *dentry, int mode, off_t offset, off_t len)
{
    const struct inode_ops *ops = dentry->inode->ops;
    off_t end;

    if (offset < 0 || __builtin_add_overflow(offset, len, &end))
        return -EFBIG;
    return ops->fallocate ? ops->fallocate(dentry, mode, offset, end) : -EOPNOTSUPP;
}

int file_allocate(struct file *file, int mode, off_t offset, off_t len)
{
    int action = mode & ~FALLOC_FL_KEEP_SIZE;

    if (offset < 0 || len <= 0)
        return -EINVAL;
    if (action && action != FALLOC_FL_ZERO_RANGE &&
        mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE))
        return -EOPNOTSUPP;
    if (!file_writable(file))
        return -EBADF;
    if (S_ISFIFO(file_inode(file)->mode))
        return -ESPIPE;
    if (!S_ISREG(file_inode(file)->mode))
        return -ENODEV;
    return dentry_allocate(file->dentry, mode, offset, len);
}

int file_sync(const struct file *file)
{
    const struct inode *inode = file_inode(file);

    if (inode->fs->synthetic || !(S_ISREG(inode->mode) || S_ISDIR(inode->mode)))
        return -EINVAL;
    return inode->ops->fsync ? inode->ops->fsync(file->dentry) : 0;
}
