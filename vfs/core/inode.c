#include "vfs/core/inode.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/heap.h"
#include "vfs/core/caller.h"
#include "vfs/core/version.h"

dev_t filesystem_new_device(void)
{
    static unsigned last_minor;

    return makedev(0, ++last_minor);
}

void inode_init(struct inode *inode, const struct inode_ops *ops, struct filesystem *fs,
                mode_t mode)
{
    static ino_t last_ino;
    struct timespec now = nanos_to_timespec(time_real());

    fs->dev = fs->dev ?: filesystem_new_device();
    *inode = (struct inode){
        .ops = ops,
        .fs = fs,
        .refs = 1,
        .mode = mode,
        .uid = caller ? caller->cred->fsuid : 0,
        .gid = caller ? caller->cred->fsgid : 0,
        .nlink = 1,
        .ino = ++last_ino,
        .dev = fs->dev,
        .atime = now,
        .mtime = now,
        .ctime = now,
    };
}

struct inode *inode_get(struct inode *inode)
{
    inode->refs++;
    return inode;
}

void inode_put(struct inode *inode)
{
    if (!inode || --inode->refs)
        return;
    if (inode->ops->release)
        inode->ops->release(inode);
    heap_free(inode);
}

void inode_refresh(struct inode *inode)
{
    if (inode->ops->refresh)
        inode->ops->refresh(inode);
}

void inode_begin_change(struct inode *inode)
{
    inode_outdate_both(inode);
    inode_refresh(inode);
    inode->ctime = nanos_to_timespec(time_real());
}

void inode_stat(struct inode *inode, struct stat *out)
{
    inode_refresh(inode);
    *out = (struct stat){
        .st_dev = inode->dev,
        .st_ino = inode->ino,
        .st_nlink = inode->nlink,
        .st_mode = inode->mode,
        .st_uid = inode->uid,
        .st_gid = inode->gid,
        .st_rdev = inode->rdev,
        .st_size = inode->size,
        .st_blksize = PAGE_BYTES,
        .st_blocks = inode->blocks,
        .st_atim = inode->atime,
        .st_mtim = inode->mtime,
        .st_ctim = inode->ctime,
    };
}

bool caller_capable(int capability)
{
    return !caller || cred_capable(caller->cred, capability);
}

bool caller_owns(const struct inode *inode)
{
    return caller_capable(CAP_FOWNER) || caller->cred->fsuid == inode->uid;
}

bool caller_keeps_setgid(gid_t gid)
{
    return caller_capable(CAP_FSETID) || cred_in_group(caller->cred, gid);
}

static bool mode_allows(const struct inode *inode, const struct cred *cred, int access)
{
    int shift = cred->fsuid == inode->uid ? 6 : cred_in_group(cred, inode->gid) ? 3 : 0;
    return (access & ~(inode->mode >> shift)) == 0;
}

static bool capability_allows(const struct inode *inode, int access)
{
    bool directory = S_ISDIR(inode->mode);

    if ((directory ? !(access & W_OK) : access == R_OK) && caller_capable(CAP_DAC_READ_SEARCH))
        return true;
    if (!directory && (access & X_OK) && !(inode->mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return false;
    return caller_capable(CAP_DAC_OVERRIDE);
}

int inode_permission(struct inode *inode, int access)
{
    int error = (access & (R_OK | W_OK)) && inode->ops->vet ? inode->ops->vet(inode) : 0;

    if (error)
        return error;
    if (access && inode->withheld)
        return -EACCES;
    if (!caller || mode_allows(inode, caller->cred, access) || capability_allows(inode, access))
        return 0;
    return -EACCES;
}
