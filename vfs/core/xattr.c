#include "vfs/core/xattr.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/heap.h"
#include "vfs/core/inotify.h"
#include "vfs/overlay/node.h"

struct xattr {
    struct list link;
    size_t name_size, value_size;
    char name[]; /* the value follows its NUL */
};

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
static int check_access(struct inode *inode, const char *name, int access)
{
    const char *suffix;
    int error = 0;

    if (access == W_OK && inode->fs->read_only)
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
    if (!suffix || !inode->fs->layered)
        return -EOPNOTSUPP;
    return suffix[0] ? 0 : -EINVAL;
}

static struct xattr *find(const struct dentry *dentry, const char *name)
{
    list_for_each(xattr, &dentry_node(dentry)->xattrs, struct xattr, link) {
        if (strcmp(xattr->name, name) == 0)
            return xattr;
    }
    return NULL;
}

static size_t names_size(const struct list *xattrs)
{
    size_t size = 0;

    list_for_each(xattr, xattrs, struct xattr, link)
        size += xattr->name_size;
    return size;
}

static void xattr_free(struct xattr *xattr)
{
    list_remove(&xattr->link);
    heap_free(xattr);
}

/* Either may be NULL. */
static void replace(struct dentry *dentry, struct xattr *old, struct xattr *new)
{
    dentry_change(dentry, CHANGE_ATTRIBUTES);
    if (old)
        xattr_free(old);
    if (new)
        list_append(&dentry_node(dentry)->xattrs, &new->link);
    inotify_report(dentry, IN_ATTRIB);
}

int xattr_set(struct dentry *dentry, const char *name, const void *value, size_t size, int flags)
{
    int error = check_access(dentry->inode, name, W_OK);

    if (error)
        return error;

    struct xattr *old = find(dentry, name);
    size_t name_size = strlen(name) + 1;

    if (old && (flags & XATTR_CREATE))
        return -EEXIST;
    if (!old && (flags & XATTR_REPLACE))
        return -ENODATA;
    /* No more than can be listed, which also bounds the search above. */
    if (!old && names_size(&dentry_node(dentry)->xattrs) + name_size > XATTR_LIST_MAX)
        return -ENOSPC;

    size_t bytes = sizeof(struct xattr) + name_size + size;
    struct xattr *xattr = quota_memory_fits(bytes) ? heap_alloc(bytes) : NULL;

    if (!xattr)
        return -ENOSPC;
    xattr->name_size = name_size;
    xattr->value_size = size;
    memcpy(mempcpy(xattr->name, name, name_size), value, size);
    replace(dentry, old, xattr);
    return 0;
}

static int find_permitted(struct dentry *dentry, const char *name, int access, struct xattr **out)
{
    int error = check_access(dentry->inode, name, access);

    if (error)
        return error;
    *out = find(dentry, name);
    return *out ? 0 : -ENODATA;
}

int xattr_remove(struct dentry *dentry, const char *name)
{
    struct xattr *xattr;
    int error = find_permitted(dentry, name, W_OK, &xattr);

    if (!error)
        replace(dentry, xattr, NULL);
    return error;
}

long xattr_get(struct dentry *dentry, const char *name, guest_ptr to, size_t size)
{
    struct xattr *xattr;
    int error = find_permitted(dentry, name, R_OK, &xattr);

    if (!error && size && size < xattr->value_size)
        error = -ERANGE;
    if (!error && size)
        error = copy_out(to, xattr->name + xattr->name_size, xattr->value_size);
    return error ? error : (long)xattr->value_size;
}

long xattr_list(struct dentry *dentry, guest_ptr to, size_t size)
{
    const struct node *node = dentry_node(dentry);
    size_t len = 0;

    if (!node)
        return 0;
    list_for_each(xattr, &node->xattrs, struct xattr, link) {
        if (after(xattr->name, "trusted.") && !caller_capable(CAP_SYS_ADMIN))
            continue;
        if (size && len + xattr->name_size > size)
            return -ERANGE;
        if (size && copy_out(guest_offset(to, len), xattr->name, xattr->name_size) < 0)
            return -EFAULT;
        len += xattr->name_size;
    }
    return (long)len;
}

void xattrs_release(struct list *xattrs)
{
    list_for_each(xattr, xattrs, struct xattr, link)
        xattr_free(xattr);
}
