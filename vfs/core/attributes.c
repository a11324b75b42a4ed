#include "vfs/core/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "vfs/core/caller.h"
#include "vfs/core/inotify.h"
#include "vfs/core/version.h"
#include "vfs/overlay/regular.h"

#define EXECUTE_BITS (S_IXUSR | S_IXGRP | S_IXOTH)

void inode_drop_set_ids(struct inode *inode)
{
    inode->mode &= ~S_ISUID;
    if ((inode->mode & S_IXGRP) || !caller_keeps_setgid(inode->gid))
        inode->mode &= ~S_ISGID;
}

static bool seal_forbids_mode(struct inode *inode, mode_t mode)
{
    const struct node *node = S_ISREG(inode->mode) ? node_of(inode) : NULL;

    return node && (node->contents.seals & F_SEAL_EXEC) && ((inode->mode ^ mode) & EXECUTE_BITS);
}

int dentry_chmod(struct dentry *dentry, mode_t mode)
{
    struct inode *inode = dentry->inode;

    if (inode->fs->read_only)
        return -EROFS;
    if (S_ISLNK(inode->mode))
        return -EOPNOTSUPP;
    if (!caller_owns(inode) || (inode->fs->synthetic && !S_ISCHR(inode->mode)) ||
        seal_forbids_mode(inode, mode))
        return -EPERM;
    if (!caller_keeps_setgid(inode->gid))
        mode &= ~S_ISGID;
    if (S_ISDIR(inode->mode) && (inode->mode & ~mode & EXECUTE_BITS))
        paths_outdate();
    dentry_change(dentry, CHANGE_ATTRIBUTES);
    if (inode->fs->layered)
        node_of(inode)->chmodded = true;
    inode->mode = (inode->mode & S_IFMT) | (mode & ALLPERMS);
    inotify_report(dentry, IN_ATTRIB);
    return 0;
}

static bool may_chown(const struct inode *inode, uid_t uid, gid_t gid)
{
    if (caller_capable(CAP_CHOWN) || (uid == (uid_t)-1 && gid == (gid_t)-1))
        return true;
    return caller->cred->fsuid == inode->uid && (uid == (uid_t)-1 || uid == inode->uid) &&
           (gid == (gid_t)-1 || gid == inode->gid || cred_in_group(caller->cred, gid));
}

int dentry_chown(struct dentry *dentry, uid_t uid, gid_t gid)
{
    struct inode *inode = dentry->inode;
    bool drops_ids = !S_ISDIR(inode->mode) && (inode->mode & (S_ISUID | S_ISGID));

    if (inode->fs->read_only)
        return -EROFS;
    if (!may_chown(inode, uid, gid) || (drops_ids && !caller_owns(inode)))
        return -EPERM;
    if (S_ISDIR(inode->mode) &&
        ((uid != (uid_t)-1 && uid != inode->uid) || (gid != (gid_t)-1 && gid != inode->gid)))
        paths_outdate();
    dentry_change(dentry, CHANGE_ATTRIBUTES);
    if (inode->fs->layered && (uid != (uid_t)-1 || gid != (gid_t)-1))
        node_of(inode)->chowned = true;
    if (drops_ids)
        inode_drop_set_ids(inode);
    if (uid != (uid_t)-1)
        inode->uid = uid;
    if (gid != (gid_t)-1)
        inode->gid = gid;
    if (uid != (uid_t)-1 || gid != (gid_t)-1)
        inotify_report(dentry, IN_ATTRIB);
    return 0;
}

static bool time_valid(struct timespec time)
{
    return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
           (time.tv_nsec >= 0 && time.tv_nsec < SECOND);
}

/* Returns `event` if the time was set. */
static uint32_t set_time(struct timespec *field, struct timespec time, struct timespec now,
                         uint32_t event)
{
    if (time.tv_nsec == UTIME_OMIT)
        return 0;
    *field = time.tv_nsec == UTIME_NOW ? now : time;
    return event;
}

int dentry_set_times(struct dentry *dentry, const struct timespec times[2])
{
    struct inode *inode = dentry->inode;
    bool touch = times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW;

    if (!time_valid(times[0]) || !time_valid(times[1]))
        return -EINVAL;
    if (inode->fs->read_only)
        return -EROFS;
    if (!caller_owns(inode)) {
        int error = touch ? inode_permission(inode, W_OK) : -EPERM;

        if (error)
            return error;
    }
    dentry_change(dentry, CHANGE_ATTRIBUTES);

    uint32_t events = set_time(&inode->atime, times[0], inode->ctime, IN_ACCESS) |
                      set_time(&inode->mtime, times[1], inode->ctime, IN_MODIFY);

    if (inode->fs->layered && (events & IN_MODIFY))
        node_of(inode)->dated = true;
    inotify_report(dentry, events == (IN_ACCESS | IN_MODIFY) ? IN_ATTRIB : events);
    return 0;
}

int dentry_truncate(struct dentry *dentry, off_t size)
{
    struct inode *inode = dentry->inode;

    if (!S_ISREG(inode->mode))
        return S_ISDIR(inode->mode) ? -EISDIR : -EINVAL;

    int error = inode_permission(inode, W_OK);

    if (!error)
        error = inode->fs->layered ? regular_admit(dentry, O_WRONLY) : -EINVAL;
    return error ? error : regular_truncate(dentry, size);
}

int file_truncate(struct file *file, off_t size)
{
    const struct inode *inode = file_inode(file);

    if (!S_ISREG(inode->mode) || !file_writable(file) || !inode->fs->layered)
        return -EINVAL;
    return regular_truncate(file->dentry, size);
}
