#include "vfs/core/mount.h"

#include <errno.h>
#include <sys/statvfs.h>

#include "base/heap.h"
#include "vfs/core/name_cache.h"
#include "vfs/core/path.h"

#define STATFS_FLAGS_VALID 0x20

/* Each mount's root, in the order that they were made. A mount's id is its index plus one. */
static struct dentry **roots;
static size_t mount_count;
static struct dentry *top;

struct dentry *mount_root(void)
{
    return top;
}

int mount_id(const struct dentry *dentry)
{
    for (size_t i = 0; i < mount_count; i++) {
        if (roots[i]->inode->fs == dentry->inode->fs)
            return (int)i + 1;
    }
    return 0;
}

bool mount_describe(size_t index, struct mount_info *out)
{
    if (index >= mount_count)
        return false;

    struct dentry *root = roots[index];

    *out = (struct mount_info){
        .id = (int)index + 1,
        .parent_id = root->parent ? mount_id(root->parent) : 0,
        .root = root,
        .fs = root->inode->fs,
    };
    return true;
}

void filesystem_statfs(const struct filesystem *fs, struct statfs *out)
{
    *out = (struct statfs){
        .f_type = fs->magic,
        .f_bsize = PAGE_BYTES,
        .f_frsize = PAGE_BYTES,
        .f_fsid = {{(int)fs->dev, 0}},
        .f_namelen = NAME_MAX,
        .f_flags = STATFS_FLAGS_VALID | ST_RELATIME | (fs->read_only ? ST_RDONLY : 0) |
                   (fs->no_exec ? ST_NOEXEC : 0) | (fs->no_set_id ? ST_NOSUID : 0),
    };
    if (fs->statfs)
        fs->statfs(fs, out);
}

int mount_add(struct dentry *root)
{
    struct dentry **grown = heap_resize(roots, (mount_count + 1) * sizeof(struct dentry *));

    if (!grown)
        return -ENOMEM;
    roots = grown;
    roots[mount_count++] = dentry_get(root);
    root->mounted = true;
    if (!root->parent)
        top = root;
    return 0;
}
