/*
 * Follows a link as the host's kernel will, but before it is made. Any change on its way may yet be
 * held or be a conflict, so where the set and the host differ, both are followed.
 *
 * Later commits must not be able to bend a link that has passed. So its ".." may come only at the
 * start, where they climb real directories: "a/../b" leads elsewhere once "a" becomes a link.
 */
#include "helpers/commit/guard/links.h"

#define LINKS_MAX 40   /* on one way. Past that, Linux gives ELOOP, and the link leads nowhere */
#define NAMES_MAX 4096 /* on all the ways together. A link that needs more is not allowed */

/* An absolute path with no link in it; "" for /. It is in the share, or on the way down to it. */
struct position {
    char path[PATH_MAX];
    size_t len;
};

static bool is_name(const char *name, size_t len)
{
    return len > 2 || strspn(name, ".") < len;
}

static bool climbs_after_descending(const char *target)
{
    bool descended = false;

    for (size_t len; *target; target += len + (target[len] == '/')) {
        len = strcspn(target, "/");
        if (is_name(target, len))
            descended = true;
        else if (len == 2 && descended)
            return true;
    }
    return false;
}

static void climb(struct position *at)
{
    at->len = at->len ? strrchr(at->path, '/') - at->path : 0;
    at->path[at->len] = '\0';
}

static bool descend(struct position *at, const char *name, size_t len)
{
    if (at->len + 1 + len >= sizeof at->path)
        return false;
    at->path[at->len++] = '/';
    *(char *)mempcpy(at->path + at->len, name, len) = '\0';
    at->len += len;
    return true;
}

static bool follow(struct link_walk *walk, struct position at, const char *target,
                   const char *after);

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool walk_on(struct link_walk *walk, struct position *at, const char *rest)
{
    char target[PATH_MAX];

    while (*rest) {
        const char *name = rest;
        size_t len = strcspn(name, "/");

        rest += len + (rest[len] == '/');
        if (!is_name(name, len)) {
            if (len == 2)
                climb(at);
            continue;
        }
        if (++walk->names > NAMES_MAX || !descend(at, name, len))
            return false;
        if (path_is_within(walk->share->path, at->path))
            continue;

        const char *path = path_in_share(walk->share, at->path);

        if (!path)
            return (!*rest || descend(at, rest, strlen(rest))) &&
                   walk->may_end_at(walk->context, at->path);

        const struct change *change = change_set_get(walk->set, path);
        bool relinks = change && S_ISLNK(change_new_type(change));

        if (relinks && !follow(walk, *at, record_target(change->file).text, rest))
            return false;
        if (share_read_link(walk->share, path, target) <= 0)
            continue;
        /* To follow the same way twice would double the work at each turn of a loop. */
        if (!(relinks && strcmp(target, record_target(change->file).text) == 0) &&
            !follow(walk, *at, target, rest))
            return false;
        if (!change)
            return true;
    }
    return at->len >= walk->share->root_len && walk->may_end_at(walk->context, at->path);
}

/* `at` is the link itself. NOLINTNEXTLINE(misc-no-recursion) */
static bool follow(struct link_walk *walk, struct position at, const char *target,
                   const char *after)
{
    char rest[PATH_MAX];

    if (walk->links == LINKS_MAX)
        return true;
    if (snprintf(rest, sizeof rest, "%s/%s", target, after) >= (int)sizeof rest)
        return false;
    if (*target == '/')
        at.len = 0;
    climb(&at);
    for (char *end = strchr(rest, '\0'); end > rest && end[-1] == '/';)
        *--end = '\0';
    walk->links++;

    bool allowed = walk_on(walk, &at, rest);

    walk->links--;
    return allowed;
}

bool link_is_allowed(struct link_walk *walk, const char *path, const char *target)
{
    struct position at = {.len = walk->share->root_len};

    memcpy(at.path, walk->share->path, at.len);
    return !climbs_after_descending(target) && descend(&at, path, strlen(path)) &&
           follow(walk, at, target, "");
}
