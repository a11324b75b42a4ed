/* Making, removing and moving names: Linux's checks, in Linux's order. */
#include "vfs/core/path.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "vfs/core/caller.h"
#include "vfs/core/dnotify.h"
#include "vfs/core/inotify.h"
#include "vfs/core/name_cache.h"

static bool is_directory(const struct dentry *dentry)
{
    return S_ISDIR(dentry->inode->mode);
}

/* A mount covers the name, here or where its file system is seen elsewhere. */
static bool is_mount_point(const struct location *at)
{
    return at->found.dentry && (at->found.mount != at->dir.mount || at->found.dentry->mounts);
}

static int may_change_names(struct path dir)
{
    int error = dir.dentry->deleted ? -ENOENT : path_permission(dir, W_OK | X_OK);

    return !error && !path_inode(dir)->ops->create ? -EPERM : error;
}

static int may_create(const struct location *at, bool directory)
{
    if (at->found.dentry)
        return -EEXIST;
    /* As in /proc, where the lookup itself fails. */
    if ((at->slash && !directory) || path_inode(at->dir)->fs->synthetic)
        return -ENOENT;
    return may_change_names(at->dir);
}

static int may_remove(const struct location *at, bool directory)
{
    int error = may_change_names(at->dir);

    if (error)
        return error;
    const struct inode *dir = path_inode(at->dir);
    if ((dir->mode & S_ISVTX) && !caller_owns(path_inode(at->found)) && !caller_owns(dir))
        return -EPERM;
    if (directory != is_directory(at->found.dentry))
        return directory ? -ENOTDIR : -EISDIR;
    return 0;
}

static struct inode_spec as_made_in(const struct inode *dir, struct inode_spec spec)
{
    if (caller && !S_ISLNK(spec.mode))
        spec.mode &= ~caller->fs->umask;
    spec.gid = caller ? caller->cred->fsgid : 0;
    if (!(dir->mode & S_ISGID))
        return spec;
    spec.gid = dir->gid;
    if (S_ISDIR(spec.mode))
        spec.mode |= S_ISGID;
    else if ((spec.mode & S_IXGRP) && !caller_keeps_setgid(dir->gid))
        spec.mode &= ~S_ISGID;
    return spec;
}

static int create(const struct location *at, struct inode_spec spec, struct path *out)
{
    struct inode *dir = path_inode(at->dir);

    spec = as_made_in(dir, spec);
    if (out)
        out->mount = at->dir.mount;
    return dir->ops->create(at->dir.dentry, at->name, &spec, out ? &out->dentry : NULL);
}

int location_create(const struct location *at, struct inode_spec spec, struct path *out)
{
    bool device = S_ISCHR(spec.mode) || S_ISBLK(spec.mode);
    bool whiteout = S_ISCHR(spec.mode) && spec.rdev == 0;
    int error = may_create(at, S_ISDIR(spec.mode));

    if (error)
        return error;
    if (device && !whiteout && !caller_capable(CAP_MKNOD))
        return -EPERM;
    if (!device)
        spec.rdev = 0;
    error = create(at, spec, out);
    if (!error)
        inotify_report_name(path_inode(at->dir), at->name, spec.mode, IN_CREATE, 0);
    return error;
}

int path_mknod(struct path start, const char *path, mode_t mode, dev_t rdev, struct path *out)
{
    AUTO_LOCATION struct location at = {0};

    return path_locate(start, path, PATH_ENTRY, &at)
               ?: location_create(&at, (struct inode_spec){.mode = mode, .rdev = rdev}, out);
}

int path_symlink(struct path start, const char *path, const char *target)
{
    AUTO_LOCATION struct location at = {0};
    struct inode_spec spec = {.mode = S_IFLNK | ACCESSPERMS, .target = target};

    return target[0] ? path_locate(start, path, PATH_ENTRY, &at) ?: location_create(&at, spec, NULL)
                     : -ENOENT;
}

int path_create_unnamed(struct path dir, mode_t mode, bool linkable, struct path *out)
{
    struct inode *inode = path_inode(dir);
    struct inode_spec spec = as_made_in(inode, (struct inode_spec){.mode = S_IFREG | mode});
    int error = S_ISDIR(inode->mode) ? path_permission(dir, W_OK | X_OK) : -ENOTDIR;

    if (!error)
        error = inode->ops->tmpfile ? inode->ops->tmpfile(dir.dentry, &spec, &out->dentry)
                                    : -EOPNOTSUPP;
    if (error)
        return error;
    out->mount = dir.mount;
    path_inode(*out)->linkable = linkable;
    return 0;
}

int path_link(struct path start, const char *path, struct path existing)
{
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, PATH_ENTRY, &at);

    if (error)
        return error;
    error = may_create(&at, false);
    if ((!error || error == -EACCES) && existing.mount != at.dir.mount)
        return -EXDEV;
    if (error)
        return error;
    if (is_directory(existing.dentry))
        return -EPERM;

    struct inode *inode = path_inode(existing);

    if (!inode->nlink && !inode->linkable)
        return -ENOENT;
    if ((error = path_inode(at.dir)->ops->link(existing.dentry, at.dir.dentry, at.name)))
        return error;
    inode->linkable = false;
    inotify_report_self(inode, IN_ATTRIB);
    inotify_report_name(path_inode(at.dir), at.name, inode->mode, IN_CREATE, 0);
    return 0;
}

static int check_present(const struct location *at)
{
    if (at->dir.mount->read_only)
        return -EROFS;
    return at->found.dentry ? 0 : -ENOENT;
}

int path_remove(struct path start, const char *path, bool directory)
{
    static const int not_a_name[] = {
        [LAST_DOT] = -EINVAL, [LAST_DOT_DOT] = -ENOTEMPTY, [LAST_NONE] = -EBUSY};
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, PATH_ENTRY, &at);

    if (!error && at.last != LAST_NAME)
        return directory ? not_a_name[at.last] : -EISDIR;
    if (error || (error = check_present(&at)))
        return error;
    if (at.slash && !directory)
        return is_directory(at.found.dentry) ? -EISDIR : -ENOTDIR;

    struct inode *dir = path_inode(at.dir), *inode = path_inode(at.found);

    error = may_remove(&at, directory)
                ?: is_mount_point(&at) ? -EBUSY
                                       : dir->ops->unlink(at.found.dentry);
    if (error)
        return error;
    if (!directory)
        inotify_report_self(inode, IN_ATTRIB);
    inotify_report_if_gone(inode);
    inotify_report_name(dir, at.name, inode->mode, IN_DELETE, 0);
    return 0;
}

/* What can be told from the two paths alone. */
static int check_rename_paths(const struct location *from, const struct location *to,
                              unsigned flags)
{
    bool exchange = flags & RENAME_EXCHANGE;

    if (from->dir.mount != to->dir.mount)
        return -EXDEV;
    if (from->last != LAST_NAME)
        return -EBUSY;
    if (to->last != LAST_NAME)
        return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;

    int error = check_present(from);

    if (error)
        return error;
    if ((flags & RENAME_NOREPLACE) && to->found.dentry)
        return -EEXIST;
    if (exchange && !to->found.dentry)
        return -ENOENT;
    if (to->slash && !is_directory(exchange ? to->found.dentry : from->found.dentry))
        return -ENOTDIR;
    if (from->slash && !is_directory(from->found.dentry))
        return -ENOTDIR;
    if (from->dir.dentry == to->dir.dentry)
        return 0;
    if (is_directory(from->found.dentry) && dentry_is_within(to->dir.dentry, from->found.dentry))
        return -EINVAL;
    if (to->found.dentry && is_directory(to->found.dentry) &&
        dentry_is_within(from->dir.dentry, to->found.dentry))
        return exchange ? -EINVAL : -ENOTEMPTY;
    return 0;
}

/* A directory that changes parents has its ".." rewritten. */
static int may_reparent(struct dentry *dentry, const struct dentry *dir)
{
    return is_directory(dentry) && dentry->parent != dir ? inode_permission(dentry->inode, W_OK)
                                                         : 0;
}

static int may_rename(const struct location *from, const struct location *to, bool exchange)
{
    bool directory = is_directory(from->found.dentry);
    int error = may_remove(from, directory);

    if (!error && to->found.dentry)
        error = may_remove(to, exchange ? is_directory(to->found.dentry) : directory);
    else if (!error)
        error = may_change_names(to->dir);
    if (!error)
        error = may_reparent(from->found.dentry, to->dir.dentry);
    if (!error && exchange)
        error = may_reparent(to->found.dentry, from->dir.dentry);
    if (!error && (is_mount_point(from) || is_mount_point(to)))
        error = -EBUSY;
    return error;
}

static void report_move(const struct location *from, const struct location *to,
                        struct dentry *replaced)
{
    static uint32_t last_cookie;
    struct inode *moved = path_inode(from->found);
    uint32_t cookie = ++last_cookie;

    if (from->dir.dentry == to->dir.dentry)
        dnotify_report(path_inode(from->dir), DN_RENAME);
    inotify_report_name(path_inode(from->dir), from->name, moved->mode, IN_MOVED_FROM, cookie);
    inotify_report_name(path_inode(to->dir), to->name, moved->mode, IN_MOVED_TO, cookie);
    if (replaced)
        inotify_report_self(replaced->inode, IN_ATTRIB);
    inotify_report_self(moved, IN_MOVE_SELF);
    if (replaced)
        inotify_report_if_gone(replaced->inode);
}

int location_rename(const struct location *from, const struct location *to, unsigned flags)
{
    bool exchange = flags & RENAME_EXCHANGE;
    int error = check_rename_paths(from, to, flags);

    if (error || (to->found.dentry && path_inode(to->found) == path_inode(from->found)))
        return error;
    error = may_rename(from, to, exchange)
                ?: path_inode(to->dir)->ops->rename(from->found.dentry, to->dir.dentry, to->name,
                                                    to->found.dentry, exchange);
    if (error)
        return error;
    report_move(from, to, exchange ? NULL : to->found.dentry);
    if (exchange)
        report_move(to, from, NULL);
    return flags & RENAME_WHITEOUT ? create(from, (struct inode_spec){.mode = S_IFCHR}, NULL) : 0;
}
