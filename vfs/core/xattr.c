#include "vfs/core/xattr.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "vfs/core/inotify.h"

/* What follows `prefix` in `name`, or NULL. */
static const char *after(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

static int check_user_access(struct inode *inode, int access)
{
    if (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode))
        return access == W_OK ? -EPERM : -ENODATA;
    if (access == W_OK && S_ISDIR(inode->mode) && (inode->mode & S_ISVTX) && !caller_owns(inode))
        return -EPERM;
    return inode_permission(inode, access);
}

/* `access` is R_OK or W_OK. */
static int check_access(struct path path, const char *name, int access)
{
    struct inode *inode = path_inode(path);
    const char *suffix;
    int error = 0;

    if (access == W_OK && path.mount->read_only)
        return -EROFS;
    if ((suffix = after(name, "user."))) {
        error = check_user_access(inode, access);
    } else if ((suffix = after(name, "trusted."))) {
        if (!caller_capable(CAP_SYS_ADMIN))
            error = access == W_OK ? -EPERM : -ENODATA;
    } else if ((suffix = after(name, "security."))) {
        int needed = strcmp(suffix, "capability") == 0 ? CAP_SETFCAP : CAP_SYS_ADMIN;

        if (access == W_OK && !caller_capable(needed))
            error = -EPERM;
    }
    if (error)
        return error;
    if (!suffix || !inode->ops->getxattr)
        return -EOPNOTSUPP;
    return suffix[0] ? 0 : -EINVAL;
}

int xattr_set(struct path path, const char *name, const void *value, size_t size, int flags)
{
    int error = check_access(path, name, W_OK)
                    ?: path_inode(path)->ops->setxattr(path.dentry, name, value, size, flags);

    if (!error)
        inotify_report(path.dentry, IN_ATTRIB);
    return error;
}

long xattr_get(struct path path, const char *name, guest_ptr to, size_t size)
{
    struct inode *inode = path_inode(path);
    const void *value = NULL;
    long len = check_access(path, name, R_OK) ?: inode->ops->getxattr(inode, name, &value);

    if (len < 0 || !size)
        return len;
    return size < (size_t)len ? -ERANGE : copy_out(to, value, len) ?: len;
}

long xattr_list(struct path path, guest_ptr to, size_t size)
{
    struct inode *inode = path_inode(path);
    size_t len = 0;

    for (const char *name = NULL;
         inode->ops->listxattr && (name = inode->ops->listxattr(inode, name));) {
        size_t name_size = strlen(name) + 1;

        if (after(name, "trusted.") && !caller_capable(CAP_SYS_ADMIN))
            continue;
        if (size && len + name_size > size)
            return -ERANGE;
        if (size && copy_out(guest_offset(to, len), name, name_size) < 0)
            return -EFAULT;
        len += name_size;
    }
    return (long)len;
}
