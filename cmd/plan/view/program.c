/* Shares the program that the user named, when the view would not hold it otherwise. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/resolve.h"
#include "cmd/plan/view/images.h"
#include "cmd/plan/view/route.h"
#include "cmd/plan/view/view.h"

/* Links in the user's shares are not followed for them: those may be a stranger's work. */
static bool in_users_share(const struct view *view, const char *path)
{
    const struct view_entry *share;
    const char *host_path = view_host_path(view, path_clean(view->workdir, path), &share);
    struct stat st;

    return host_path && !share->launch.public_only && lstat(host_path, &st) == 0;
}

/* Whether the guest reaches the same file by `path` as the host does. */
static bool leads_inside(const struct view *view, const char *path, const char *real)
{
    const struct view_entry *share;

    if (path[0] != '/' || !view_host_path(view, real, &share))
        return false;
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        size_t len = strlen(entry->path);
        if ((entry->launch.kind == ENTRY_SYMLINK || entry->launch.public_only) &&
            strncmp(path, entry->path, len) == 0 && path[len] == '/')
            return true;
    }
    return false;
}

/* Whether an image or a layer has the program, or has taken it away. */
static bool is_packed(const struct view *view, const char *name, const char *search_path)
{
    char *rest = word_printf("%s", search_path);

    if (strchr(name, '/'))
        return images_decide(path_clean(view->workdir, name), NULL);
    for (const char *directory; (directory = strsep(&rest, ":"));)
        if (images_decide(word_printf("%s/%s", directory, name), NULL))
            return true;
    return false;
}

/* Can the guest follow a program of a share's to its end? */
static bool runs_from_share(const struct view *view, const char *host_path)
{
    struct route route;

    return route_find(host_path, &route) && route_ends_at_program(&route) &&
           (view_is_system(route.end) || view_shows(view, route.end) ||
            view_users_share(view, route.end));
}

/* The host's path of what the guest will find, or NULL. Sets `shared` unless it is the system's. */
static const char *search_view(const struct view *view, const char *name, const char *search_path,
                               bool *shared)
{
    struct words directories = search_path_split(search_path);

    for (size_t i = 0; i < directories.count; i++) {
        const char *directory = path_clean(view->workdir, directories.items[i]);
        const struct view_entry *share;
        const char *path = view_host_path(view, path_clean(directory, name), &share);
        struct route route;

        /* It may be a link that the guest has too. */
        if (!path && !view_is_system(directory) && route_find(directory, &route))
            path = view_host_path(view, path_clean(route.end, name), &share);
        *shared = path && !share->launch.public_only;
        if (*shared
                ? runs_from_share(view, path)
                : (path || view_is_system(directory)) && (path = search_path_find(directory, name)))
            return path;
    }
    *shared = false;
    return NULL;
}

/* Python acts on where it was found, and not only on what it is. */
static bool is_same_program(const char *callers, const char *guests)
{
    struct route ends[2], directories[2];

    if (strcmp(callers, guests) == 0 || !route_find(callers, &ends[0]) ||
        !route_find(guests, &ends[1]) || !route_find(path_clean(callers, ".."), &directories[0]) ||
        !route_find(path_clean(guests, ".."), &directories[1]))
        return true;
    return strcmp(ends[0].end, ends[1].end) == 0 &&
           (strcmp(directories[0].end, directories[1].end) == 0 ||
            access(path_clean(directories[0].end, "../pyvenv.cfg"), F_OK));
}

/* Which file is meant by a name, if that is for the host to say; or NULL. */
static const char *find_by_name(const struct view *view, const char *name, const char *search_path,
                                bool host_tools)
{
    bool shared = false;
    const char *guests = search_view(view, name, search_path, &shared);
    const char *callers = caller_would_run(name);

    if (guests && callers && !(host_tools && shared) && !is_same_program(callers, guests))
        notice("running %s, though your shell would run %s; %s", guests, callers,
               host_tools ? "cordon tools shows why" : "--host-tools would share that");
    return shared ? NULL : guests ?: callers;
}

int view_add_program(struct view *view, const char *name, const char *search_path, bool host_tools)
{
    const struct view_entry *share;
    const char *path = name;

    view->program = name;
    if (view->entries[0].launch.kind == ENTRY_HOST)
        return 0; /* --rootfs is all there is */
    if (is_packed(view, name, search_path ?: ""))
        return 0;
    if (!strchr(name, '/'))
        path = search_path ? find_by_name(view, name, search_path, host_tools) : NULL;
    if (!path || in_users_share(view, path))
        return 0;

    const char *real = realpath(path, NULL);
    struct stat st;
    if (!real || stat(real, &st) || leads_inside(view, path, real))
        return 0;
    view->program = real;
    if (view_host_path(view, real, &share))
        return 0;
    if (!S_ISREG(st.st_mode) || access(real, R_OK | X_OK)) {
        view_add(view, ENTRY_TEXT, real); /* so that it fails as what cannot be executed */
        return 0;
    }

    int error = view_share(view, real, NULL);
    if (error)
        return complain_errno(error, "cannot share %s", name);
    view->entries[view->count - 1].launch.read_only = true;
    return 0;
}
