/*
 * Path resolution: one loop, one component a turn. A symbolic link's target is spliced in front of
 * what is left of the path, so nothing recurses. Each step asks the directory's file system for a
 * dentry and then follows any mount that covers it; ".." climbs out of mounts first.
 *
 * The path is the sentry's own copy. A link's target may come from the host, and is resolved here,
 * in the guest's tree, like any other.
 */
#include "vfs/core/path.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "vfs/core/caller.h"
#include "vfs/core/freeze.h"
#include "vfs/core/name_cache.h"
#include "vfs/core/version.h"

#define LINKS_MAX 40

struct walk {
    struct location *to; /* `dir` is where the walk stands */
    struct path root;
    const char *rest;
    unsigned flags, links;
};

/* Once a link is followed, the rest of the path lies at the end of this, and grows backwards. */
static char spliced[(LINKS_MAX + 1) * PATH_MAX];

void (*miss_observer)(const char *path);
int (*miss_supplier)(const struct location *at, struct path *out);

static void path_missed(struct path start, const char *path)
{
    if (miss_observer && caller && path[0] && (!start.dentry || path[0] == '/'))
        miss_observer(path);
}

void location_release(struct location *location)
{
    path_put(&location->dir);
    path_put(&location->found);
}

static int lookup(struct path dir, const char *name, bool to_change, struct path *out)
{
    const struct inode *inode = dir.dentry->inode;
    /* Of a synthetic directory's names, only those that lead to a mount are in the table. */
    struct dentry *entry = inode->fs->synthetic ? dentry_cached(dir.dentry, name) : NULL;
    int error = 0;

    lookup_trail.spoiled |= !inode->fs->versioned;
    if (entry)
        dentry_get(entry);
    else
        error =
            inode->ops->lookup ? inode->ops->lookup(dir.dentry, name, to_change, &entry) : -ENOENT;
    if (error)
        return error;
    *out = (struct path){dir.mount, entry};
    if (entry->mounts) {
        *out = path_get(path_follow_mounts(*out));
        dentry_put(entry);
    }
    return 0;
}

/* By the inode, since each lookup of a synthetic directory makes another dentry. */
static bool is_root(const struct walk *walk, struct path path)
{
    return path.mount == walk->root.mount && path.dentry->inode == walk->root.dentry->inode;
}

static int find_parent(const struct walk *walk, struct path dir, struct path *out)
{
    struct path at = dir;

    while (!is_root(walk, at) && path_is_mount_root(at) && at.mount->point.dentry)
        at = at.mount->point;

    struct path parent = is_root(walk, at) ? (struct path){0} : path_step_up(at);

    if (!parent.dentry && (walk->flags & PATH_BENEATH))
        return -EXDEV;
    /* The directory may have been moved, through another mount, out of what this one shows. */
    if (parent.dentry && !at.mount->root->is_root &&
        !dentry_is_within(parent.dentry, at.mount->root))
        return -ENOENT;
    *out = path_get(parent.dentry ? path_follow_mounts(parent) : dir);
    return 0;
}

static bool crosses_mount(const struct walk *walk, struct path next)
{
    return (walk->flags & PATH_NO_XDEV) && next.mount != walk->to->dir.mount;
}

/* Takes over the reference to `next`. */
static int move_to(struct walk *walk, struct path next)
{
    bool refused = crosses_mount(walk, next);

    path_put(&walk->to->dir);
    walk->to->dir = next;
    return refused ? -EXDEV : 0;
}

static int splice_target(struct walk *walk, struct inode *link)
{
    char target[PATH_MAX];
    long len = link->ops->readlink(link, target, sizeof target - 1);

    if (len <= 0)
        return len ? (int)len : -ENOENT;

    size_t rest_size = strlen(walk->rest) + 1;

    if (rest_size + len > sizeof spliced)
        return -ENAMETOOLONG;

    char *rest = spliced + sizeof spliced - rest_size;

    memmove(rest, walk->rest, rest_size);
    walk->rest = memcpy(rest - len, target, len);
    if (target[0] != '/')
        return 0;
    return walk->flags & PATH_BENEATH ? -EXDEV : move_to(walk, path_get(walk->root));
}

static int follow(struct walk *walk, struct inode *link)
{
    if (++walk->links > LINKS_MAX || (walk->flags & PATH_NO_SYMLINKS))
        return -ELOOP;
    if (!link->ops->jump)
        return splice_target(walk, link);
    if (walk->flags & PATH_NO_MAGICLINKS)
        return -ELOOP;
    if (walk->flags & (PATH_BENEATH | PATH_IN_ROOT))
        return -EXDEV;

    struct path object;
    int error = link->ops->jump(link, &object);

    return error ? error : move_to(walk, object);
}

/* Takes the next component off the path, and finds what it names. `found` is none if nothing. */
static int find_component(struct walk *walk)
{
    struct location *to = walk->to;
    struct path dir = to->dir;
    struct inode *inode = dir.dentry->inode;
    size_t len = strchrnul(walk->rest, '/') - walk->rest;

    if (!S_ISDIR(inode->mode))
        return -ENOTDIR;

    int error = inode_await_thaw(inode) ?: inode_permission(inode, X_OK);

    if (error)
        return error;
    if (len > NAME_MAX)
        return -ENAMETOOLONG;
    memcpy(to->name, walk->rest, len);
    to->name[len] = '\0';
    walk->rest += len;

    if (strcmp(to->name, ".") == 0) {
        to->last = LAST_DOT;
        to->found = path_get(dir);
    } else if (strcmp(to->name, "..") == 0) {
        to->last = LAST_DOT_DOT;
        return find_parent(walk, dir, &to->found);
    } else {
        to->last = LAST_NAME;
        error = lookup(dir, to->name, (walk->flags & (PATH_ENTRY | PATH_WRITE)) && !*walk->rest,
                       &to->found);
    }
    return error == -ENOENT ? 0 : error;
}

static const char *skip_slashes(const char *path)
{
    while (*path == '/')
        path++;
    return path;
}

static int walk_path(struct walk *walk)
{
    struct location *to = walk->to;

    while (*(walk->rest = skip_slashes(walk->rest))) {
        int error = find_component(walk);

        if (error)
            return error;

        bool last = !*skip_slashes(walk->rest);

        to->slash = last && *walk->rest;
        if (!to->found.dentry)
            return last ? 0 : -ENOENT;
        bool follows_last =
            !(walk->flags & PATH_ENTRY) && (to->slash || !(walk->flags & PATH_NOFOLLOW));
        if (S_ISLNK(to->found.dentry->inode->mode) && (!last || follows_last)) {
            AUTO_DENTRY struct dentry *link = TAKE(to->found.dentry);

            error = follow(walk, link->inode);
        } else if (last) {
            return crosses_mount(walk, to->found) ? -EXDEV : 0;
        } else {
            error = move_to(walk, path_take(&to->found));
        }
        if (error)
            return error;
    }
    to->last = LAST_NONE;
    to->found = path_get(to->dir);
    return 0;
}

int path_locate(struct path start, const char *path, unsigned flags, struct location *out)
{
    bool absolute = path[0] == '/';
    struct path from = start.dentry ? start : caller ? caller->fs->cwd : mount_root();

    if (!path[0] && !(flags & PATH_EMPTY))
        return -ENOENT;
    if (absolute && (flags & PATH_BENEATH))
        return -EXDEV;

    struct walk walk = {
        .to = out,
        .root = flags & (PATH_BENEATH | PATH_IN_ROOT) ? from : caller_root(),
        .rest = path,
        .flags = flags,
    };

    out->dir = path_get(absolute ? walk.root : from);
    dentries_trim();

    int error = walk_path(&walk)
                    ?: out->found.dentry ? inode_await_thaw(out->found.dentry->inode)
                                         : 0;

    trail_end(out->dir.dentry->inode, out->found.dentry ? out->found.dentry->inode : NULL);
    if (error == -ENOENT)
        path_missed(start, path);
    return error;
}

int path_lookup(struct path start, const char *path, unsigned flags, struct path *out)
{
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, flags, &at);

    if (error)
        return error;
    if (!at.found.dentry && (error = miss_supplier ? miss_supplier(&at, &at.found) : -ENOENT)) {
        if (error == -ENOENT)
            path_missed(start, path);
        return error;
    }
    if ((at.slash || (flags & PATH_DIRECTORY)) && !S_ISDIR(at.found.dentry->inode->mode))
        return -ENOTDIR;
    *out = path_take(&at.found);
    return 0;
}
