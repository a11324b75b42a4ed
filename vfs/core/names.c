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

static int may_change_names(struct dentry *dir)
{
    int error = dir->deleted ? -ENOENT : inode_permission(dir->inode, W_OK | X_OK);

    return !error && !dir->inode->ops->create ? -EPERM : error;
}

static int may_create(const struct location *at, bool directory)
{
    if (at->found)
        return -EEXIST;
    /* As in /proc, where the lookup itself fails. */
    if ((at->slash && !directory) || at->dir->inode->fs->synthetic)
        return -ENOENT;
    return may_change_names(at->dir);
}

static bool sticky_forbids(const struct inode *dir, const struct inode *victim)
{
    return (dir->mode & S_ISVTX) && !caller_owns(victim) && !caller_owns(dir);
}

static int may_remove(const struct location *at, bool directory)
{
    int error = may_change_names(at->dir);

    if (error)
        return error;
    if (sticky_forbids(at->dir->inode, at->found->inode))
        return -EPERM;
    if (directory != is_directory(at->found))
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

static int create(const struct location *at, struct inode_spec spec, struct dentry **out)
{
    spec = as_made_in(at->dir->inode, spec);
    return at->dir->inode->ops->create(at->dir, at->name, &spec, out);
}

int location_create(const struct location *at, struct inode_spec spec, struct dentry **out)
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
        inotify_report_name(at->dir->inode, at->name, spec.mode, IN_CREATE, 0);
    return error;
}

static int path_create(struct dentry *start, const char *path, struct inode_spec spec,
                       struct dentry **out)
{
    AUTO_LOCATION struct location at = {0};

    return path_locate(start, path, PATH_ENTRY, &at) ?: location_create(&at, spec, out);
}

int path_mknod(struct dentry *start, const char *path, mode_t mode, dev_t rdev, struct dentry **out)
{
    return path_create(start, path, (struct inode_spec){.mode = mode, .rdev = rdev}, out);
}

int path_symlink(struct dentry *start, const char *path, const char *target)
{
    struct inode_spec spec = {.mode = S_IFLNK | ACCESSPERMS, .target = target};

    return target[0] ? path_create(start, path, spec, NULL) : -ENOENT;
}

int dentry_create_unnamed(struct dentry *dir, mode_t mode, bool linkable, struct dentry **out)
{
    struct inode *inode = dir->inode;
    struct inode_spec spec = as_made_in(inode, (struct inode_spec){.mode = S_IFREG | mode});
    int error = S_ISDIR(inode->mode) ? inode_permission(inode, W_OK | X_OK) : -ENOTDIR;

    if (!error)
        error = inode->ops->tmpfile ? inode->ops->tmpfile(dir, &spec, out) : -EOPNOTSUPP;
    if (!error)
        (*out)->inode->linkable = linkable;
    return error;
}

int path_link(struct dentry *start, const char *path, struct dentry *existing)
{
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, PATH_ENTRY, &at);

    if (error)
        return error;
    error = may_create(&at, false);
    if ((!error || error == -EACCES) && existing->inode->fs != at.dir->inode->fs)
        return -EXDEV;
    if (error)
        return error;
    if (is_directory(existing))
        return -EPERM;

    struct inode *inode = existing->inode;

    if (!inode->nlink && !inode->linkable)
        return -ENOENT;
    if ((error = at.dir->inode->ops->link(existing, at.dir, at.name)))
        return error;
    inode->linkable = false;
    inotify_report_self(inode, IN_ATTRIB);
    inotify_report_name(at.dir->inode, at.name, inode->mode, IN_CREATE, 0);
    return 0;
}

static int remove_name(const struct location *at)
{
    struct inode *inode = at->found->inode;
    int error = at->found->mounted ? -EBUSY : at->dir->inode->ops->unlink(at->found);

    if (error)
        return error;
    if (!S_ISDIR(inode->mode))
        inotify_report_self(inode, IN_ATTRIB);
    inotify_report_if_gone(inode);
    inotify_report_name(at->dir->inode, at->name, inode->mode, IN_DELETE, 0);
    return 0;
}

static int check_present(const struct location *at)
{
    if (at->dir->inode->fs->read_only)
        return -EROFS;
    return at->found ? 0 : -ENOENT;
}

int path_unlink(struct dentry *start, const char *path)
{
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, PATH_ENTRY, &at);

    if (error)
        return error;
    if (at.last != LAST_NAME)
        return -EISDIR;
    if ((error = check_present(&at)))
        return error;
    if (at.slash)
        return is_directory(at.found) ? -EISDIR : -ENOTDIR;
    error = may_remove(&at, false);
    return error ? error : remove_name(&at);
}

int path_rmdir(struct dentry *start, const char *path)
{
    static const int refusals[] = {
        [LAST_NAME] = 0,
        [LAST_DOT] = -EINVAL,
        [LAST_DOT_DOT] = -ENOTEMPTY,
        [LAST_NONE] = -EBUSY,
    };
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, PATH_ENTRY, &at);

    if (error || (error = refusals[at.last]) || (error = check_present(&at)) ||
        (error = may_remove(&at, true)))
        return error;
    return remove_name(&at);
}

/* What can be told from the two paths alone. */
static int check_rename_paths(const struct location *from, const struct location *to,
                              unsigned flags)
{
    bool exchange = flags & RENAME_EXCHANGE;

    if (from->dir->inode->fs != to->dir->inode->fs)
        return -EXDEV;
    if (from->last != LAST_NAME)
        return -EBUSY;
    if (to->last != LAST_NAME)
        return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;

    int error = check_present(from);

    if (error)
        return error;
    if ((flags & RENAME_NOREPLACE) && to->found)
        return -EEXIST;
    if (exchange && !to->found)
        return -ENOENT;
    if (to->slash && !is_directory(exchange ? to->found : from->found))
        return -ENOTDIR;
    if (from->slash && !is_directory(from->found))
        return -ENOTDIR;
    if (from->dir == to->dir)
        return 0;
    if (is_directory(from->found) && dentry_is_within(to->dir, from->found))
        return -EINVAL;
    if (to->found && is_directory(to->found) && dentry_is_within(from->dir, to->found))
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
    bool directory = is_directory(from->found);
    int error = may_remove(from, directory);

    if (!error && to->found)
        error = may_remove(to, exchange ? is_directory(to->found) : directory);
    else if (!error)
        error = may_change_names(to->dir);
    if (!error)
        error = may_reparent(from->found, to->dir);
    if (!error && exchange)
        error = may_reparent(to->found, from->dir);
    if (!error && (from->found->mounted || (to->found && to->found->mounted)))
        error = -EBUSY;
    return error;
}

static void report_move(const struct location *from, const struct location *to,
                        struct dentry *replaced)
{
    static uint32_t last_cookie;
    struct inode *moved = from->found->inode;
    uint32_t cookie = ++last_cookie;

    if (from->dir == to->dir)
        dnotify_report(from->dir->inode, DN_RENAME);
    inotify_report_name(from->dir->inode, from->name, moved->mode, IN_MOVED_FROM, cookie);
    inotify_report_name(to->dir->inode, to->name, moved->mode, IN_MOVED_TO, cookie);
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

    if (error || (to->found && to->found->inode == from->found->inode))
        return error;
    error = may_rename(from, to, exchange)
                ?: to->dir->inode->ops->rename(from->found, to->dir, to->name, to->found, exchange);
    if (error)
        return error;
    report_move(from, to, exchange ? NULL : to->found);
    if (exchange)
        report_move(to, from, NULL);
    return flags & RENAME_WHITEOUT ? create(from, (struct inode_spec){.mode = S_IFCHR}, NULL) : 0;
}
