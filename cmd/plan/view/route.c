#include "cmd/plan/view/route.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/host/descriptor.h"

#define QUICK_LINKS_MAX 8

static void note_link(void *links, const char *path, bool is_link, bool is_last)
{
    if (is_link)
        words_add(links, word_printf("%s", path));
}

static bool find_by_each_name(const char *path, struct route *route)
{
    char real[PATH_MAX];
    struct stat st;

    if (stat(path, &st) || resolve_path(path, real, note_link, &route->links))
        return false;
    route->end = path_clean("/", real);
    route->mode = st.st_mode;
    return true;
}

bool route_find(const char *path, struct route *route)
{
    *route = (struct route){0};

    /* Most have no link before their last name, which one call shows. */
    while (route->links.count < QUICK_LINKS_MAX) {
        AUTO_CLOSE int fd =
            open_resolving(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
        struct stat st;

        if (fd == -ENOENT)
            return false;
        if (fd < 0 || fstat(fd, &st))
            break;
        route->end = path_clean("/", path);
        route->mode = st.st_mode;
        if (!S_ISLNK(st.st_mode))
            return true;
        words_add(&route->links, route->end);
        path = route_link_target(route->end);
        if (path[0] != '/')
            path = word_printf("%s/%s", path_clean(route->end, ".."), path);
    }
    return find_by_each_name(path, route);
}

const char *route_link_target(const char *link)
{
    char target[PATH_MAX];
    ssize_t len = readlink(link, target, sizeof target);

    return word_printf("%.*s", (int)MAX(len, 0), target);
}

struct words search_path_split(const char *list)
{
    struct words entries = {0};
    char *rest = list ? word_printf("%s", list) : NULL;

    for (const char *entry; (entry = strsep(&rest, ":"));)
        words_add(&entries, entry);
    return entries;
}

const char *search_path_find(const char *list, const char *name)
{
    struct words directories = search_path_split(list);
    struct stat st;

    for (size_t i = 0; i < directories.count; i++) {
        const char *path = word_printf("%s/%s", directories.items[i], name);

        if (directories.items[i][0] == '/' && stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
            (st.st_mode & 0111))
            return path;
    }
    return NULL;
}

const char *caller_would_run(const char *name)
{
    if (!strchr(name, '/'))
        return search_path_find(getenv("PATH"), name);

    const char *current = name[0] == '/' ? "" : getcwd(NULL, 0);

    return current ? word_printf("%s%s%s", current, *current ? "/" : "", name) : NULL;
}
