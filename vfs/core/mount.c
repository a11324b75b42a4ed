#include "vfs/core/mount.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/heap.h"
#include "vfs/core/caller.h"
#include "vfs/core/name_cache.h"
#include "vfs/core/version.h"

#define STATFS_FLAGS_VALID 0x20

struct list all_mounts;
struct mount internal_mount;
static struct path top;

struct mount *mount_new(struct path point, struct dentry *root)
{
    static int last_id;
    struct mount *mount = heap_new(struct mount);

    if (!mount)
        return NULL;
    *mount = (struct mount){.id = ++last_id, .root = dentry_get(root)};
    list_append(&all_mounts, &mount->link);
    dentry_pin(root);
    if (!point.dentry) {
        top = (struct path){mount, root};
        return mount;
    }

    mount->point = path_get(point);
    mount->next_here = point.dentry->mounts;
    point.dentry->mounts = mount;
    dentry_pin(point.dentry);
    /* A synthetic directory's names are not cached, but the way to a mount must be. */
    for (struct dentry *at = point.dentry; !at->entered && at->parent; at = at->parent) {
        dentry_enter(at);
        dentry_pin(at);
    }
    paths_outdate();
    return mount;
}

struct path mount_root(void)
{
    return top;
}

struct path caller_root(void)
{
    return caller ? caller->fs->root : top;
}

void mount_statfs(const struct mount *mount, const struct filesystem *fs, struct statfs *out)
{
    *out = (struct statfs){
        .f_type = fs->magic,
        .f_bsize = PAGE_BYTES,
        .f_frsize = PAGE_BYTES,
        .f_fsid = {{(int)fs->dev, 0}},
        .f_namelen = NAME_MAX,
        .f_flags = STATFS_FLAGS_VALID | ST_RELATIME | (mount->read_only ? ST_RDONLY : 0) |
                   (mount->no_exec ? ST_NOEXEC : 0) | (mount->no_set_id ? ST_NOSUID : 0),
    };
    if (fs->statfs)
        fs->statfs(fs, out);
}

struct path path_follow_mounts(struct path path)
{
    for (struct mount *mount = path.dentry->mounts; mount;) {
        if (mount->point.mount == path.mount) {
            path = (struct path){mount, mount->root};
            mount = path.dentry->mounts;
        } else {
            mount = mount->next_here;
        }
    }
    return path;
}

struct path path_step_up(struct path path)
{
    return path_is_mount_root(path) ? path.mount->point
                                    : (struct path){path.mount, path.dentry->parent};
}

bool path_is_within(struct path path, struct path ancestor)
{
    while (path.dentry && !path_equal(path, ancestor))
        path = path_step_up(path);
    return path.dentry;
}

int path_permission(struct path path, int access)
{
    struct inode *inode = path.dentry->inode;
    bool stored = S_ISREG(inode->mode) || S_ISDIR(inode->mode) || S_ISLNK(inode->mode);

    if ((access & W_OK) && stored && path.mount->read_only)
        return -EROFS;
    if ((access & X_OK) && S_ISREG(inode->mode) && path.mount->no_exec)
        return -EACCES;
    return inode_permission(inode, access);
}

static long anonymous_path(const struct dentry *dentry, char *buffer, size_t size)
{
    const struct inode *inode = dentry->inode;
    int len = S_ISFIFO(inode->mode) || S_ISSOCK(inode->mode)
                  ? snprintf(buffer, size, "%s:[%lu]", dentry->name, inode->ino)
                  : snprintf(buffer, size, "anon_inode:%s", dentry->name);

    return (size_t)len < size ? len : -ENAMETOOLONG;
}

long path_text_from(struct path root, struct path path, char *buffer, size_t size)
{
    const struct dentry *dentry = path.dentry;

    if (dentry->anonymous)
        return anonymous_path(dentry, buffer, size);
    if (size == 0)
        return -ENAMETOOLONG;

    buffer[size - 1] = '\0';

    char *end = prepend(buffer, buffer + size - 1, dentry->deleted ? " (deleted)" : ""),
         *start = end;

    for (; start && path.dentry && !path_equal(path, root); path = path_step_up(path))
        if (!path.dentry->is_root && !path_is_mount_root(path))
            start = prepend_name(buffer, start, path.dentry->name);
    if (start == end)
        start = prepend(buffer, start, "/");
    if (!start)
        return -ENAMETOOLONG;
    memmove(buffer, start, buffer + size - start);
    return buffer + size - start - 1;
}

long path_text(struct path path, char *buffer, size_t size)
{
    return path_text_from(caller_root(), path, buffer, size);
}
