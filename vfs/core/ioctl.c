#include "vfs/core/ioctl.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "vfs/core/caller.h"
#include "vfs/core/fd_table.h"
#include "vfs/core/inode.h"
#include "vfs/core/mount.h"

/* No file system here shares blocks. `cp` tells that from a real failure by the error. */
static int refuse_clone(const struct file *to, const struct file *from)
{
    if (!from)
        return -EBADF;
    const struct inode *source = file_inode(from), *target = file_inode(to);
    if (source->fs != target->fs)
        return -EXDEV;
    if (S_ISDIR(source->mode) || S_ISDIR(target->mode))
        return -EISDIR;
    if (!S_ISREG(source->mode) || !S_ISREG(target->mode))
        return -EINVAL;
    return file_readable(from) && file_writable(to) && !(to->flags & O_APPEND) ? -EOPNOTSUPP
                                                                               : -EBADF;
}

/* chattr. No file has a flag, and no guest has CAP_LINUX_IMMUTABLE. */
static int set_attribute_flags(const struct file *file, guest_ptr arg)
{
    unsigned flags;

    if (copy_in(&flags, arg, sizeof flags))
        return -EFAULT;
    if (file->mount->read_only)
        return -EROFS;
    if (!caller_owns(file_inode(file)) || (flags & (FS_IMMUTABLE_FL | FS_APPEND_FL)))
        return -EPERM;
    return flags ? -EOPNOTSUPP : 0;
}

long file_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    if (request == FIGETBSZ)
        return copy_out_int(arg, PAGE_BYTES);
    if (request == FICLONE)
        return refuse_clone(file, fd_lookup(caller->fds, (int)arg.raw));
    if (request == FS_IOC_FIEMAP)
        return -EOPNOTSUPP;
    return file->ops->ioctl ? file->ops->ioctl(file, request, arg) : -ENOTTY;
}

long stored_file_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    struct inode *inode = file_inode(file);

    inode_refresh(inode);
    switch (request) {
    case FIONREAD:
        return S_ISREG(inode->mode) ? copy_out_int(arg, (int)(inode->size - file_pos(file)))
                                    : -ENOTTY;
    case FIOQSIZE:
        return copy_out(arg, &(off_t){inode->blocks * S_BLKSIZE}, sizeof(off_t));
    case FS_IOC_GETFLAGS:
        return copy_out_int(arg, 0);
    case FS_IOC_SETFLAGS:
        return set_attribute_flags(file, arg);
    default:
        return -ENOTTY;
    }
}
