/* Path resolution: one loop, one component a turn. */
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
    struct dentry *root;
    const char *rest;
    unsigned flags, links;
};

/* Once a link is followed, the rest of the path lies at the end of this, and grows backwards. */
static char spliced[(LINKS_MAX + 1) * PATH_MAX];

static void (*report_miss)(const char *path);

void path_on_miss(void (*missed)(const char *path))
{
    report_miss = missed;
}

static void path_missed(const struct dentry *start, const char *path)
{
    if (report_miss && caller && path[0] && (!start || path[0] == '/'))
        report_miss(path);
}

void location_release(struct location *location)
{
    dentry_put(TAKE(location->dir));
    dentry_put(TAKE(location->found));
}

static int lookup(struct dentry *dir, const char *name, bool to_change, struct dentry **out)
{
    const struct inode *inode = dir->inode;

    lookup_trail.spoiled |= !inode->fs->versioned;

    /* Of a synthetic directory's names, only those that lead to a mount are in the table. */
    struct dentry *cached = inode->fs->synthetic ? dentry_cached(dir, name) : NULL;

    if (!cached)
        return inode->ops->lookup ? inode->ops->lookup(dir, name, to_change, out) : -ENOENT;
    *out = dentry_get(cached);
    return 0;
}

static bool crosses_mount(const struct walk *walk, const struct dentry *next)
{
    return (walk->flags & PATH_NO_XDEV) && next->inode->fs != walk->to->dir->inode->fs;
}

/* Takes over the reference to `next`. */
static int move_to(struct walk *walk, struct dentry *next)
{
    bool refused = crosses_mount(walk, next);

    dentry_put(walk->to->dir);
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
    return walk->flags & PATH_BENEATH ? -EXDEV : move_to(walk, dentry_get(walk->root));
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

    struct dentry *object;
    int error = link->ops->jump(link, &object);

    return error ? error : move_to(walk, object);
}

/* Takes the next component off the path, and finds what it names. `found` is NULL if nothing. */
static int find_component(struct walk *walk)
{
    struct location *to = walk->to;
    struct dentry *dir = to->dir;
    size_t len = strchrnul(walk->rest, '/') - walk->rest;

    if (!S_ISDIR(dir->inode->mode))
        return -ENOTDIR;

    int error = inode_await_thaw(dir->inode) ?: inode_permission(dir->inode, X_OK);

    if (error)
        return error;
    if (len > NAME_MAX)
        return -ENAMETOOLONG;
    memcpy(to->name, walk->rest, len);
    to->name[len] = '\0';
    walk->rest += len;

    if (strcmp(to->name, ".") == 0) {
        to->last = LAST_DOT;
        to->found = dentry_get(dir);
    } else if (strcmp(to->name, "..") == 0) {
        bool at_root = dir->inode == walk->root->inode || !dir->parent;

        if (at_root && (walk->flags & PATH_BENEATH))
            return -EXDEV;
        to->last = LAST_DOT_DOT;
        to->found = dentry_get(at_root ? dir : dir->parent);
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

static bool follows_last(const struct walk *walk)
{
    return !(walk->flags & PATH_ENTRY) && (walk->to->slash || !(walk->flags & PATH_NOFOLLOW));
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
        if (!to->found)
            return last ? 0 : -ENOENT;
        if (S_ISLNK(to->found->inode->mode) && (!last || follows_last(walk))) {
            AUTO_DENTRY struct dentry *link = TAKE(to->found);

            error = follow(walk, link->inode);
        } else if (last) {
            return crosses_mount(walk, to->found) ? -EXDEV : 0;
        } else {
            error = move_to(walk, TAKE(to->found));
        }
        if (error)
            return error;
    }
    to->last = LAST_NONE;
    to->found = dentry_get(to->dir);
    return 0;
}

int path_locate(struct dentry *start, const char *path, unsigned flags, struct location *out)
{
    bool absolute = path[0] == '/';
    struct dentry *from = start;

    if (!path[0] && !(flags & PATH_EMPTY))
        return -ENOENT;
    if (absolute && (flags & PATH_BENEATH))
        return -EXDEV;
    if (!from)
        from = caller ? caller->fs->cwd : caller_root();

    struct walk walk = {
        .to = out,
        .root = flags & (PATH_BENEATH | PATH_IN_ROOT) ? from : caller_root(),
        .rest = path,
        .flags = flags,
    };

    out->dir = dentry_get(absolute ? walk.root : from);
    dentries_trim();

    int error = walk_path(&walk) ?: out->found ? inode_await_thaw(out->found->inode) : 0;

    trail_end(out->dir->inode, out->name, out->found ? out->found->inode : NULL);
    if (error == -ENOENT)
        path_missed(start, path);
    return error;
}

int path_lookup(struct dentry *start, const char *path, unsigned flags, struct dentry **out)
{
    AUTO_LOCATION struct location at = {0};
    int error = path_locate(start, path, flags, &at);

    if (error)
        return error;
    if (!at.found) {
        path_missed(start, path);
        return -ENOENT;
    }
    if ((at.slash || (flags & PATH_DIRECTORY)) && !S_ISDIR(at.found->inode->mode))
        return -ENOTDIR;
    *out = TAKE(at.found);
    return 0;
}
