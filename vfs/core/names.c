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
#include "vfs/overlay/directory.h"

static bool is_directory(const struct dentry *dentry)
{
    return S_ISDIR(dentry->inode->mode);
}

static struct overlay *overlay_at(const struct dentry *dir)
{
    return node_overlay(dentry_node(dir));
}

static int may_change_names(struct dentry *dir)
{
    int error = dir->deleted ? -ENOENT : inode_permission(dir->inode, W_OK | X_OK);

    return !error && !dir->inode->fs->layered ? -EPERM : error;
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

static void inherit_group(const struct inode *dir, struct inode *inode)
{
    if (!(dir->mode & S_ISGID))
        return;
    inode->gid = dir->gid;
    if (S_ISDIR(inode->mode))
        inode->mode |= S_ISGID;
    else if ((inode->mode & S_IXGRP) && !caller_keeps_setgid(dir->gid))
        inode->mode &= ~S_ISGID;
}

static struct node *new_node_in(struct dentry *dir, mode_t mode)
{
    struct node *node = node_new(overlay_at(dir), caller ? mode & ~caller->fs->umask : mode);

    if (node)
        inherit_group(dir->inode, &node->inode);
    return node;
}

static int add_name(const struct location *at, struct node *node, struct dentry **out)
{
    int error =
        node && quota_memory_fits(1) ? directory_add(at->dir, at->name, node, out) : -ENOSPC;

    if (!error)
        inotify_report_name(at->dir->inode, at->name, &node->inode, IN_CREATE, 0);
    return error == -ENOMEM ? -ENOSPC : error;
}

int location_create(const struct location *at, mode_t mode, dev_t rdev, struct dentry **out)
{
    bool device = S_ISCHR(mode) || S_ISBLK(mode);
    bool whiteout = S_ISCHR(mode) && rdev == 0;
    int error = may_create(at, S_ISDIR(mode));

    if (error)
        return error;
    if (device && !whiteout && !caller_capable(CAP_MKNOD))
        return -EPERM;

    AUTO_NODE struct node *node = new_node_in(at->dir, mode);

    if (node && device)
        node->inode.rdev = rdev;
    return add_name(at, node, out);
}

int path_mknod(struct dentry *start, const char *path, mode_t mode, dev_t rdev, struct dentry **out)
{
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, PATH_ENTRY, &at);

    return error ? error : location_create(&at, mode, rdev, out);
}

int dentry_create_unnamed(struct dentry *dir, mode_t mode, bool linkable, struct dentry **out)
{
    int error = is_directory(dir) ? inode_permission(dir->inode, W_OK | X_OK) : -ENOTDIR;

    if (error)
        return error;
    if (!dir->inode->fs->layered)
        return -EOPNOTSUPP;

    AUTO_NODE struct node *node = new_node_in(dir, S_IFREG | mode);
    char name[32];

    if (!node)
        return -ENOSPC;
    node->linkable = linkable;
    (void)snprintf(name, sizeof name, "#%lu", node->inode.ino);
    *out = dentry_new(dir, name, &node->inode);
    if (!*out)
        return -ENOMEM;
    (*out)->deleted = true;
    return 0;
}

int path_symlink(struct dentry *start, const char *path, const char *target)
{
    AUTO_LOCATION struct location at = {0};
    int error = target[0] ? path_locate(start, path, PATH_ENTRY, &at) : -ENOENT;

    if (error || (error = may_create(&at, false)))
        return error;

    AUTO_NODE struct node *node = node_new_link(overlay_at(at.dir), target);

    if (node)
        inherit_group(at.dir->inode, &node->inode);
    return add_name(&at, node, NULL);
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

    struct node *node = dentry_node(existing);

    if (!node->inode.nlink && !node->linkable)
        return -ENOENT;
    /* The old name must be kept too, or the host's file would come back under it as another. */
    dentry_keep(existing);
    inotify_report_self(existing->inode, IN_ATTRIB);
    error = add_name(&at, node, NULL);
    if (!error)
        node->linkable = false;
    return error;
}

static int remove_name(const struct location *at)
{
    struct inode *inode = at->found->inode;
    int error = at->found->mounted ? -EBUSY : 0;

    if (!error && S_ISDIR(inode->mode))
        error = directory_check_empty(at->found);
    if (!error)
        error = directory_remove(at->found);
    if (error)
        return error;
    if (!S_ISDIR(inode->mode))
        inotify_report_self(inode, IN_ATTRIB);
    inotify_report_if_gone(inode);
    inotify_report_name(at->dir->inode, at->name, inode, IN_DELETE, 0);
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
    if (!error && to->found && directory && !exchange)
        error = directory_check_empty(to->found);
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
    inotify_report_name(from->dir->inode, from->name, moved, IN_MOVED_FROM, cookie);
    inotify_report_name(to->dir->inode, to->name, moved, IN_MOVED_TO, cookie);
    if (replaced)
        inotify_report_self(replaced->inode, IN_ATTRIB);
    inotify_report_self(moved, IN_MOVE_SELF);
    if (replaced)
        inotify_report_if_gone(replaced->inode);
}

static int exchange_names(const struct location *a, const struct location *b)
{
    int error = directory_exchange(a->found, b->found);

    if (!error) {
        report_move(a, b, NULL);
        report_move(b, a, NULL);
    }
    return error;
}

int location_rename(const struct location *from, const struct location *to, unsigned flags)
{
    int error = check_rename_paths(from, to, flags);

    if (error || (to->found && to->found->inode == from->found->inode))
        return error;
    if ((error = may_rename(from, to, flags & RENAME_EXCHANGE)))
        return error;
    if (flags & RENAME_EXCHANGE)
        return exchange_names(from, to);
    if ((error = directory_move(from->found, to->dir, to->name)))
        return error;
    report_move(from, to, to->found);
    if (!(flags & RENAME_WHITEOUT))
        return 0;

    AUTO_NODE struct node *whiteout = new_node_in(from->dir, S_IFCHR);

    return whiteout ? directory_add(from->dir, from->name, whiteout, NULL) : -ENOSPC;
}
