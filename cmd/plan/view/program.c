/* Shares the program that the user named, when the view would not hold it otherwise. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/resolve.h"
#include "cmd/plan/view/images.h"
#include "cmd/plan/view/view.h"

/* The first place in `search_path` where the host has a program of this name, or NULL. */
static const char *search_host(const char *name, const char *search_path)
{
    char *rest = word_printf("%s", search_path);
    struct stat st;

    for (const char *directory; (directory = strsep(&rest, ":"));) {
        const char *path = word_printf("%s/%s", directory, name);
        if (directory[0] == '/' && stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
            (st.st_mode & 0111))
            return path;
    }
    return NULL;
}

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

int view_add_program(struct view *view, const char *name, const char *search_path)
{
    const struct view_entry *share;
    const char *path = name;

    view->program = name;
    if (view->entries[0].launch.kind == ENTRY_HOST)
        return 0; /* --rootfs is all there is */
    if (is_packed(view, name, search_path))
        return 0;
    if (!strchr(name, '/')) {
        if (strcmp(search_path, DEFAULT_PATH) != 0)
            return 0;
        path = search_host(name, DEFAULT_PATH) ?: search_host(name, getenv("PATH") ?: "");
    }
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
