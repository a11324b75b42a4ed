#include "vfs/tree/tree.h"

#include <errno.h>
#include <string.h>

#include "base/heap.h"
#include "vfs/core/path.h"
#include "vfs/hidden/secrecy.h"
#include "vfs/host/stacked.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/directory.h"

#define PARENT_MODE 0755
#define TEXT_MODE   0644

/* Puts `inode` at a location for good, and makes it the location's `found`. */
static int place(struct location *at, struct inode *inode)
{
    if (at->last != LAST_NAME)
        return -EINVAL;

    struct dentry *entry = dentry_new(at->dir, at->name, inode);

    if (!entry)
        return -ENOMEM;
    dentry_put(at->found);
    at->found = entry;
    if (dentry_node(at->dir)) {
        directory_furnish(entry);
        return 0;
    }

    /* A synthetic directory's names are not cached, but the way to a mount must be. */
    if (dentry_cached(at->dir, at->name))
        return -EBUSY;
    for (; !entry->entered && entry->parent; entry = entry->parent) {
        dentry_enter(entry);
        dentry_pin(entry);
    }
    return 0;
}

static int place_node(struct location *at, struct node *node)
{
    if (!node)
        return -ENOMEM;
    node->inode.nlink++;
    return place(at, &node->inode);
}

static int overlay_for(const struct location *at, struct overlay **out)
{
    if (!dentry_node(at->dir))
        return -EPERM;
    *out = node_overlay(dentry_node(at->dir));
    return 0;
}

static int place_directory(struct location *at, mode_t mode, uid_t uid, gid_t gid)
{
    struct overlay *overlay;

    if (at->found)
        return S_ISDIR(at->found->inode->mode) ? 0 : -ENOTDIR;
    if (overlay_for(at, &overlay) < 0)
        return -EPERM;

    AUTO_NODE struct node *node =
        node_new(overlay, &(struct inode_spec){.mode = S_IFDIR | (mode & ALLPERMS)});

    if (node) {
        node->inode.uid = uid;
        node->inode.gid = gid;
    }
    return place_node(at, node);
}

static int make_parents(const char *path)
{
    AUTO_FREE char *prefix = heap_strdup(path);

    if (!prefix)
        return -ENOMEM;
    for (char *end = prefix; (end = strchr(end + 1, '/')) && end[strspn(end, "/")];) {
        AUTO_LOCATION struct location at = {0};

        *end = '\0';

        int error = path_locate(mount_root(), prefix, 0, &at);

        if (error || (error = place_directory(&at, PARENT_MODE, 0, 0)))
            return error;
        *end = '/';
    }
    return 0;
}

static int locate_making_parents(const char *path, unsigned flags, struct location *at)
{
    if (!mount_root() || path[0] != '/')
        return -EINVAL;

    int error = path_locate(mount_root(), path, flags, at);

    if (error != -ENOENT)
        return error;
    location_release(at);
    error = make_parents(path);
    return error ? error : path_locate(mount_root(), path, flags, at);
}

static int attach_root(const char *path, struct inode *inode, struct dentry **out)
{
    if (strcmp(path, "/") == 0) {
        if (!S_ISDIR(inode->mode))
            return -ENOTDIR;
        if (!(*out = dentry_new(NULL, "", inode)))
            return -ENOMEM;
        return 0;
    }

    AUTO_LOCATION struct location at = {0};
    int error = locate_making_parents(path, 0, &at);

    if (error)
        return error;
    if (at.found && S_ISDIR(at.found->inode->mode) != S_ISDIR(inode->mode))
        return S_ISDIR(inode->mode) ? -ENOTDIR : -EISDIR;
    if ((error = place(&at, inode)))
        return error;
    *out = TAKE(at.found);
    return 0;
}

int mount_inode(const char *path, struct inode *inode)
{
    AUTO_DENTRY struct dentry *root = NULL;
    int error = attach_root(path, inode, &root) ?: mount_add(root);

    inode_put(inode);
    return error;
}

/* Takes over `layer` and `root`. */
static int mount_overlay(const char *path, struct overlay *overlay, struct node *root)
{
    int error = root ? mount_inode(path, &root->inode) : -ENOMEM;

    if (error)
        heap_free(overlay);
    return error;
}

static int adopt(const char *path, const struct host_mount *host, struct host_file **file,
                 struct stat *st)
{
    return host->stacked ? stacked_adopt(host->fd, path, file, st) : host_adopt(host->fd, file, st);
}

/* Takes over `file`. NULL without memory. */
static struct node *new_top(struct overlay *overlay, const struct host_mount *host,
                            struct host_file *file, const struct stat *st)
{
    if (host->secrets)
        overlay->hiding_ops = &secrecy_ops;

    AUTO_NODE struct node *node = node_from_host(overlay, file, st);

    return node && host->secrets && secrecy_mount(node, host) ? NULL : TAKE(node);
}

int mount_host(const char *path, const struct host_mount *host)
{
    struct host_file *file;
    struct stat st;
    int error = adopt(path, host, &file, &st);

    if (error)
        return error;

    struct overlay *overlay = heap_new(struct overlay);

    if (!overlay) {
        host_put(file);
        return -ENOMEM;
    }
    overlay_init(overlay, host);
    return mount_overlay(path, overlay, new_top(overlay, host, file, &st));
}

int mount_memory(const char *path, mode_t mode, uint64_t size)
{
    struct overlay *overlay = heap_new(struct overlay);

    if (!overlay)
        return -ENOMEM;
    overlay_init(overlay, NULL);
    overlay->quota.limit = page_up(size);

    struct node *root =
        node_new(overlay, &(struct inode_spec){.mode = S_IFDIR | (mode & ALLPERMS)});

    if (root)
        root->inode.nlink++;
    return mount_overlay(path, overlay, root);
}

static bool is_implied(struct dentry *dir)
{
    const struct host_file *host = dentry_node(dir) ? dentry_node(dir)->host : NULL;

    return host && host->implied;
}

int tree_add_directory(const char *path, mode_t mode, uid_t uid, gid_t gid)
{
    AUTO_LOCATION struct location at = {0};
    int error = locate_making_parents(path, 0, &at) ?: place_directory(&at, mode, uid, gid);

    if (error || !is_implied(at.found))
        return error;

    /* A layer that holds only tmp/x lies over /tmp, and leaves its attributes alone. */
    dentry_node(at.found)->host->implied = false;
    at.found->inode->mode = S_IFDIR | (mode & ALLPERMS);
    at.found->inode->uid = uid;
    at.found->inode->gid = gid;
    dentry_change(at.found, CHANGE_ATTRIBUTES);
    return 0;
}

/* Finds the place for a non-directory, and the layer that is to hold it. */
static int locate_leaf(const char *path, struct location *at, struct overlay **overlay)
{
    int error = locate_making_parents(path, PATH_ENTRY, at);

    if (error)
        return error;
    if (at->found && at->found->mounted)
        return -EBUSY;
    return at->found && S_ISDIR(at->found->inode->mode) ? -EISDIR : overlay_for(at, overlay);
}

int tree_add_symlink(const char *path, const char *target)
{
    AUTO_LOCATION struct location at = {0};
    struct overlay *overlay;
    int error = locate_leaf(path, &at, &overlay);

    if (error)
        return error;

    AUTO_NODE struct node *node =
        node_new(overlay, &(struct inode_spec){S_IFLNK | ACCESSPERMS, .target = target});

    return place_node(&at, node);
}

int tree_add_graft(const char *path, const struct host_mount *host)
{
    AUTO_LOCATION struct location at = {0};
    struct overlay *overlay;
    struct host_file *file;
    struct stat st;
    int error = locate_leaf(path, &at, &overlay);

    if (error == -EISDIR && host->stacked) /* the packs' directory, which merges with the graft */
        error = overlay_for(&at, &overlay);
    error = error ?: adopt(path, host, &file, &st);

    if (error)
        return error;
    file->grafted_at = path;
    overlay->host = *host;
    /* The layer's own device is for its own inode numbers, which the host's could repeat. */
    overlay->device_count = MAX(overlay->device_count, 1);

    AUTO_NODE struct node *node = new_top(overlay, host, file, &st);

    return node ? place(&at, &node->inode) : -ENOMEM;
}

static int furnish_file(const char *path, mode_t mode, dev_t rdev, const char *text)
{
    AUTO_LOCATION struct location at = {0};
    struct overlay *overlay;
    int error = locate_leaf(path, &at, &overlay);

    if (error)
        return error;

    AUTO_NODE struct node *node = node_new(overlay, &(struct inode_spec){mode, .rdev = rdev});
    size_t len = strlen(text);
    struct io from = io_local((void *)text, len);

    if (!node)
        return -ENOMEM;
    if (len && contents_write(node, &from, 0, len) != (long)len)
        return -ENOSPC;
    return place_node(&at, node);
}

int tree_add_text(const char *path, const char *text)
{
    return furnish_file(path, S_IFREG | TEXT_MODE, 0, text);
}

int tree_add_device(const char *path, mode_t mode, dev_t rdev)
{
    return furnish_file(path, S_IFCHR | (mode & ALLPERMS), rdev, "");
}

int mount_make_read_only(const char *path)
{
    AUTO_DENTRY struct dentry *dentry = NULL;
    int error = path_lookup(mount_root(), path, 0, &dentry);

    if (!error)
        dentry->inode->fs->read_only = true;
    return error;
}

void tree_limit_size(const struct dentry *dentry, uint64_t bytes)
{
    if (dentry_node(dentry))
        node_overlay(dentry_node(dentry))->quota.limit = page_up(bytes);
}
