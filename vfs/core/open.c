/* open(2): from a path or a dentry to an open file. */
#include "vfs/core/path.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/heap.h"
#include "vfs/core/name_cache.h"
#include "vfs/core/special.h"

/* These steer the opening, and are not kept with the file. */
#define OPENING_FLAGS (O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC)
#define TMPFILE_BIT   (O_TMPFILE & ~O_DIRECTORY)

void (*open_observer)(struct path found, int flags, int error);

static int observed(struct path found, int flags, int error)
{
    if (unlikely(open_observer))
        open_observer(found, flags, error);
    return error;
}

static void handle_release(struct file *file)
{
    dentry_unhold(file->dentry, HOLD_PATH);
}

/* O_PATH: a file that only stands for its dentry. */
static int open_handle(struct path found, int flags, struct file **out)
{
    static const struct file_ops ops = {.release = handle_release};

    if (file_new(sizeof **out, &ops, found.dentry, flags & ~O_CLOEXEC, out))
        return -ENOMEM;
    (*out)->mount = found.mount;
    dentry_hold(found.dentry, HOLD_PATH);
    return 0;
}

static int open_permitted(struct path found, int flags, struct file **out)
{
    const struct inode *inode = path_inode(found);
    int error = inode->ops->open        ? inode->ops->open(found.dentry, flags, out)
                : S_ISCHR(inode->mode)  ? device_open(found.dentry, flags, out)
                : S_ISFIFO(inode->mode) ? fifo_open(found.dentry, flags, out)
                                        : -ENXIO;

    if (!error) {
        (*out)->mount = found.mount;
        (*out)->flags = ((*out)->flags & ~OPENING_FLAGS) | OPEN_LARGEFILE;
    }
    return observed(found, flags, error);
}

int dentry_open(struct path found, int flags, struct file **out)
{
    struct inode *inode = path_inode(found);
    bool writes = flags & (O_ACCMODE | O_TRUNC);
    int access = ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0) | (writes ? W_OK : 0);

    if ((flags & O_DIRECTORY) && !S_ISDIR(inode->mode))
        return -ENOTDIR;
    if (flags & O_PATH)
        return open_handle(found, flags, out);
    if (S_ISLNK(inode->mode))
        return -ELOOP;
    if (S_ISDIR(inode->mode) && (writes || (flags & O_CREAT)))
        return -EISDIR;

    int error = path_permission(found, access);

    if (unlikely(error && inode->withheld) && inode->ops->refused)
        inode->ops->refused(found.dentry);
    if (error)
        return observed(found, flags, error);
    if ((flags & O_NOATIME) && !caller_owns(inode))
        return -EPERM;
    if ((flags & O_DIRECT) && !inode_is_storage(inode))
        return -EINVAL;
    return open_permitted(found, flags, out);
}

int dentry_open_exec(struct path found, struct file **out)
{
    struct inode *inode = path_inode(found);

    if (S_ISLNK(inode->mode))
        return -ELOOP;
    if (!inode->ops->open_exec)
        return -EACCES;

    int error = path_permission(found, X_OK) ?: inode->ops->open_exec(found.dentry, out);

    if (!error)
        (*out)->mount = found.mount;
    return error;
}

static int open_or_create(struct path start, const char *path, int flags, mode_t mode,
                          unsigned path_flags, struct file **out)
{
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, path_flags | (flags & O_EXCL ? PATH_ENTRY : 0), &at);

    if (error)
        return error;
    if (at.slash && at.last == LAST_NAME)
        return -EISDIR;
    if (at.found.dentry)
        return flags & O_EXCL ? -EEXIST : dentry_open(at.found, flags, out);

    struct inode_spec spec = {.mode = S_IFREG | mode, .may_exist = !(flags & (O_EXCL | O_TRUNC))};

    /* Opening a new regular file cannot wait, so a retry never finds its own creation. */
    return location_create(&at, spec, &at.found) ?: open_permitted(at.found, flags & ~O_TRUNC, out);
}

int path_open_confined(struct path start, const char *path, int flags, mode_t mode,
                       unsigned path_flags, struct file **out)
{
    flags &= flags & O_PATH ? OPEN_PATH_FLAGS : OPEN_FLAGS;
    mode &= ALLPERMS;
    path_flags |= flags & O_NOFOLLOW ? PATH_NOFOLLOW : 0;
    path_flags |= flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? PATH_WRITE : 0;
    if ((flags & O_CREAT) && (flags & O_DIRECTORY))
        return -EINVAL;
    if ((flags & TMPFILE_BIT) && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
        return -EINVAL;
    if (flags & O_CREAT)
        return open_or_create(start, path, flags, mode, path_flags, out);

    AUTO_PATH struct path found = {0}, made = {0};
    int error = path_lookup(start, path, path_flags, &found);

    if (error || !(flags & TMPFILE_BIT))
        return error ?: dentry_open(found, flags, out);
    return path_create_unnamed(found, mode, !(flags & O_EXCL), &made)
               ?: open_permitted(made, flags & ~O_TRUNC, out);
}

int path_open(struct path start, const char *path, int flags, mode_t mode, struct file **out)
{
    return path_open_confined(start, path, flags, mode, 0, out);
}
