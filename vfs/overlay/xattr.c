#include "vfs/overlay/xattr.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/heap.h"

struct xattr {
    struct list link;
    size_t name_size, value_size;
    char name[]; /* the value follows its NUL */
};

static struct xattr *find(const struct node *node, const char *name)
{
    list_for_each(xattr, &node->xattrs, struct xattr, link) {
        if (strcmp(xattr->name, name) == 0)
            return xattr;
    }
    return NULL;
}

long node_getxattr(struct inode *inode, const char *name, const void **value)
{
    const struct xattr *xattr = find(node_of(inode), name);

    if (!xattr)
        return -ENODATA;
    *value = xattr->name + xattr->name_size;
    return (long)xattr->value_size;
}

int node_setxattr(struct dentry *dentry, const char *name, const void *value, size_t size,
                  int flags)
{
    struct node *node = dentry_node(dentry);
    struct xattr *old = find(node, name), *xattr = NULL;
    size_t name_size = strlen(name) + 1, bytes = sizeof *xattr + name_size + size,
           listed = name_size;

    list_for_each(other, &node->xattrs, struct xattr, link)
        listed += other->name_size;
    if (flags & (old ? XATTR_CREATE : XATTR_REPLACE))
        return old ? -EEXIST : -ENODATA;
    /* No more than can be listed, which also bounds the search above. */
    if (!old && listed > XATTR_LIST_MAX)
        return -ENOSPC;
    if (value) {
        if (!quota_memory_fits(bytes) || !(xattr = heap_alloc(bytes)))
            return -ENOSPC;
        xattr->name_size = name_size;
        xattr->value_size = size;
        memcpy(mempcpy(xattr->name, name, name_size), value, size);
        list_append(&node->xattrs, &xattr->link);
    }
    dentry_change(dentry, CHANGE_ATTRIBUTES);
    if (old)
        list_remove(&old->link);
    heap_free(old);
    return 0;
}

const char *node_listxattr(struct inode *inode, const char *previous)
{
    const struct list *all = &node_of(inode)->xattrs;
    const struct xattr *next =
        previous ? list_next(all, container_of(previous, struct xattr, name), link)
                 : list_first(all, struct xattr, link);

    return next ? next->name : NULL;
}

void xattrs_release(struct node *node)
{
    list_for_each(xattr, &node->xattrs, struct xattr, link)
        heap_free(xattr);
}
