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

static bool has_home;

/* Puts `node` at a location for good, and makes it the location's `found`. */
static int place(struct location *at, struct node *node)
{
    if (at->last != LAST_NAME)
        return -EINVAL;

    struct dentry *entry = node ? dentry_new(at->dir.dentry, at->name, &node->inode) : NULL;

    if (!entry)
        return -ENOMEM;
    path_put(&at->found);
    at->found = (struct path){at->dir.mount, entry};
    directory_furnish(entry);
    return 0;
}

/* NULL if the directory is of another kind of file system. */
static struct overlay *overlay_at(const struct location *at)
{
    const struct node *dir = dentry_node(at->dir.dentry);

    return dir ? node_overlay(dir) : NULL;
}

static int place_new(struct location *at, struct inode_spec spec, uid_t uid)
{
    if (!overlay_at(at))
        return -EPERM;

    AUTO_NODE struct node *node = node_new(overlay_at(at), &spec);

    if (node) {
        node->inode.uid = uid;
        node->inode.nlink++;
    }
    return place(at, node);
}

static int place_directory(struct location *at, mode_t mode, uid_t uid, gid_t gid)
{
    if (at->found.dentry)
        return S_ISDIR(path_inode(at->found)->mode) ? 0 : -ENOTDIR;
    return place_new(at, (struct inode_spec){.mode = S_IFDIR | (mode & ALLPERMS), .gid = gid}, uid);
}

static bool is_in_home(const struct location *at)
{
    return overlay_at(at) && overlay_at(at)->host.is_home;
}

static int place_parent(struct location *at)
{
    const struct host_mount *owner =
        is_in_home(at) ? &overlay_at(at)->host : &(struct host_mount){0};

    return place_directory(at, PARENT_MODE, owner->uid, owner->gid);
}

static int make_parents(const char *path)
{
    AUTO_FREE char *prefix = heap_strdup(path);

    if (!prefix)
        return -ENOMEM;
    for (char *end = prefix; (end = strchr(end + 1, '/')) && end[strspn(end, "/")];) {
        AUTO_LOCATION struct location at = {0};

        *end = '\0';

        int error = path_locate(mount_root(), prefix, 0, &at) ?: place_parent(&at);

        if (error)
            return error;
        *end = '/';
    }
    return 0;
}

/* The owner of the home gets a directory or a file there, unless that is what it has already. */
static int place_in_home(const char *path, bool is_directory)
{
    AUTO_LOCATION struct location at = {0};
    mode_t mode = is_directory ? S_IFDIR | PARENT_MODE : S_IFREG;

    if (path_locate(mount_root(), path, PATH_ENTRY, &at) || !is_in_home(&at) ||
        at.last != LAST_NAME)
        return 0;
    if (at.found.dentry && (at.found.dentry->furniture || path_is_mount_root(at.found) ||
                            (path_inode(at.found)->mode & S_IFMT) == (mode & S_IFMT)))
        return 0;

    const struct host_mount *owner = &overlay_at(&at)->host;

    return place_new(&at, (struct inode_spec){.mode = mode, .gid = owner->gid}, owner->uid);
}

/* An earlier guest may have left a link or a file on the way to `path`. Each is covered. */
static int make_way_in_home(const char *path, bool is_directory)
{
    AUTO_FREE char *prefix = has_home ? heap_strdup(path) : NULL;
    int error = has_home && !prefix ? -ENOMEM : 0;

    for (char *end = prefix; !error && end && (end = strchr(end + 1, '/'));) {
        *end = '\0';
        error = place_in_home(prefix, true);
        *end = '/';
    }
    return error || !prefix ? error : place_in_home(path, is_directory);
}

static int locate_making_parents(const char *path, unsigned flags, struct location *at)
{
    if (!mount_root().dentry || path[0] != '/')
        return -EINVAL;

    int error = path_locate(mount_root(), path, flags, at);

    if (error != -ENOENT)
        return error;
    location_release(at);
    error = make_parents(path);
    return error ? error : path_locate(mount_root(), path, flags, at);
}

/* Finds or makes a dentry that `root` can be mounted on. */
static int find_mount_point(const char *path, struct inode *root, struct location *at)
{
    bool is_directory = S_ISDIR(root->mode);
    int error = make_way_in_home(path, is_directory) ?: locate_making_parents(path, 0, at);

    if (error || at->last != LAST_NAME)
        return error ?: -EINVAL;
    if (at->found.dentry)
        return S_ISDIR(path_inode(at->found)->mode) == is_directory ? 0
               : is_directory                                       ? -ENOTDIR
                                                                    : -EISDIR;
    if (overlay_at(at))
        return place_new(
            at, (struct inode_spec){.mode = is_directory ? S_IFDIR | PARENT_MODE : S_IFREG}, 0);
    /* Nothing can be made in /proc or /sys, and nobody will see what is covered there. */
    at->found.mount = at->dir.mount;
    return dentry_splice(at->dir.dentry, at->name, inode_get(root), &at->found.dentry);
}

int mount_bind(const char *path, struct dentry *root)
{
    AUTO_LOCATION struct location at = {0};
    int error = strcmp(path, "/") != 0       ? find_mount_point(path, root->inode, &at)
                : S_ISDIR(root->inode->mode) ? 0
                                             : -ENOTDIR;

    return error ?: mount_new(at.found, root) ? 0 : -ENOMEM;
}

int mount_inode(const char *path, struct inode *inode)
{
    AUTO_DENTRY struct dentry *root = NULL;
    if (dentry_splice(NULL, basename(path), inode, &root))
        return -ENOMEM;
    root->is_root = true;
    return mount_bind(path, root);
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
    struct overlay *overlay = overlay_new(host);
    int error = overlay ? adopt(path, host, &file, &st) : -ENOMEM;
    struct node *root = error ? NULL : new_top(overlay, host, file, &st);

    error = error ?: root ? mount_inode(path, &root->inode) : -ENOMEM;
    has_home |= host->is_home;
    return error || !host->read_only ? error : mount_make_read_only(path);
}

int mount_memory(const char *path, mode_t mode, uint64_t size)
{
    struct overlay *overlay = overlay_new(NULL);
    struct inode_spec spec = {.mode = S_IFDIR | (mode & ALLPERMS)};
    struct node *root = overlay ? node_new(overlay, &spec) : NULL;

    if (!root)
        return -ENOMEM;
    overlay->quota.limit = page_up(size);
    overlay->quota.spills = strcmp(path, "/") == 0; /* any other is a tmpfs, and so is memory */
    root->inode.nlink++;
    return mount_inode(path, &root->inode);
}

int tree_add_directory(const char *path, mode_t mode, uid_t uid, gid_t gid)
{
    AUTO_LOCATION struct location at = {0};
    int error = locate_making_parents(path, 0, &at) ?: place_directory(&at, mode, uid, gid);
    struct node *node = error ? NULL : dentry_node(at.found.dentry);

    if (!node || !node->host || !node->host->implied)
        return error;

    /* A layer that holds only tmp/x lies over /tmp, and leaves its attributes alone. */
    node->host->implied = false;
    node->inode.mode = S_IFDIR | (mode & ALLPERMS);
    node->inode.uid = uid;
    node->inode.gid = gid;
    dentry_change(at.found.dentry, CHANGE_ATTRIBUTES);
    return 0;
}

int tree_replace_directory(const char *path, mode_t mode)
{
    AUTO_LOCATION struct location at = {0};

    return locate_making_parents(path, PATH_ENTRY, &at)
               ?: place_new(&at, (struct inode_spec){.mode = S_IFDIR | (mode & ALLPERMS)}, 0);
}

/* Finds the place for a non-directory. */
static int locate_leaf(const char *path, struct location *at)
{
    int error = make_way_in_home(path, false) ?: locate_making_parents(path, PATH_ENTRY, at);

    if (error || !overlay_at(at))
        return error ?: -EPERM;
    if (at->found.dentry && path_is_mount_root(at->found))
        return -EBUSY;
    return at->found.dentry && S_ISDIR(path_inode(at->found)->mode) ? -EISDIR : 0;
}

static int add_leaf(const char *path, struct inode_spec spec, const void *bytes, size_t len)
{
    AUTO_LOCATION struct location at = {0};
    struct io from = io_local((void *)bytes, len);
    int error = locate_leaf(path, &at) ?: place_new(&at, spec, 0);

    if (error || !len)
        return error;
    return contents_write(dentry_node(at.found.dentry), &from, 0, len) == (long)len ? 0 : -ENOSPC;
}

int tree_add_symlink(const char *path, const char *target)
{
    return add_leaf(path, (struct inode_spec){S_IFLNK | ACCESSPERMS, .target = target}, NULL, 0);
}

int tree_add_device(const char *path, dev_t rdev)
{
    return add_leaf(path, (struct inode_spec){S_IFCHR | DEFFILEMODE, .rdev = rdev}, NULL, 0);
}

int tree_add_socket(const char *path)
{
    return add_leaf(path, (struct inode_spec){.mode = S_IFSOCK | DEFFILEMODE}, NULL, 0);
}

int tree_add_file(const char *path, mode_t mode, const void *bytes, size_t len)
{
    return add_leaf(path, (struct inode_spec){.mode = S_IFREG | (mode & ALLPERMS)}, bytes, len);
}

int tree_add_text(const char *path, const char *text)
{
    return tree_add_file(path, TEXT_MODE, text, strlen(text));
}

int tree_add_graft(const char *path, const struct host_mount *host)
{
    AUTO_LOCATION struct location at = {0};
    struct host_file *file;
    struct stat st;
    int error = locate_leaf(path, &at);

    if (error == -EISDIR) /* an earlier graft's, which it replaces, or the packs', which it joins */
        error = 0;
    if (error || (error = adopt(path, host, &file, &st)))
        return error;

    struct overlay *overlay = overlay_at(&at);

    file->grafted_at = path;
    file->is_roots = host->is_copy;
    overlay->host = *host;
    /* The overlay's own device is for its own inode numbers, which the host's could repeat. */
    overlay->device_count = MAX(overlay->device_count, 1);

    AUTO_NODE struct node *node = new_top(overlay, host, file, &st);

    return place(&at, node);
}

int mount_make_read_only(const char *path)
{
    AUTO_PATH struct path found = {0};
    int error = path_lookup(mount_root(), path, 0, &found);

    if (!error)
        found.mount->read_only = true;
    return error;
}

void tree_limit_size(const struct dentry *dentry, uint64_t bytes)
{
    if (dentry_node(dentry))
        node_overlay(dentry_node(dentry))->quota.limit = page_up(bytes);
}
