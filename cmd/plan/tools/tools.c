/* Puts what the search has found into the view. */
#include "cmd/plan/tools/tools.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/resolve.h"
#include "cmd/plan/tools/author.h"
#include "cmd/plan/tools/find/places.h"
#include "cmd/plan/view/route.h"
#include "cmd/plan/view/view.h"

#define GIT_SETTINGS "/etc/gitconfig.caller"
/* Each takes a descriptor, of which a process may have as few as 1,024. */
#define SHARES_MAX 512

/* Moves the newest entry ahead of the first that lies inside it, and so must come after it. */
static void settle_newest(struct view *view)
{
    struct view_entry newest = view->entries[view->count - 1];
    size_t at = view->count - 1;

    /* Whatever is made before the last mount above it would be covered. */
    for (size_t i = view->count - 1; i-- > 0;) {
        const struct view_entry *entry = &view->entries[i];

        if (path_is_within(entry->path, newest.path))
            at = i;
        else if (view_entry_is_mount(entry) && path_is_within(newest.path, entry->path))
            break;
    }
    memmove(&view->entries[at + 1], &view->entries[at], (view->count - 1 - at) * sizeof newest);
    view->entries[at] = newest;
}

/* Has the user mounted something there, or does the sandbox have its own? The home is no bar. */
static bool is_taken(const struct view *view, const char *path, const struct user *user)
{
    for (size_t i = 1; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];

        if (entry->launch.kind != ENTRY_DIRECTORY && path_is_within(path, entry->path) &&
            !path_is_within(user->home, entry->path) && entry->launch.kind != ENTRY_MEMORY)
            return true;
    }
    return view_is_system(path) || view_shows(view, path);
}

/* The caller's directories above a share are the guest's, so that caches can be made beside it. */
static void add_parents(struct view *view, const char *path, const struct user *user,
                        struct table *made)
{
    const char *parent = parent_of(path);
    struct stat st;

    if (path_is_within(user->home, parent) || !table_add(made, parent, "") || !parent[1] ||
        word_among(parent, "/tmp", "/var/tmp", "/run"))
        return;
    add_parents(view, parent, user, made);
    if (stat(parent, &st) == 0 && st.st_uid == geteuid()) {
        view_add_own_directory(view, parent, user);
        settle_newest(view);
    }
}

static int add_share(struct view *view, const char *path, const struct user *user, bool read_only)
{
    int error = view_share_real(view, path, path);

    if (error)
        return error;

    struct view_entry *entry = &view->entries[view->count - 1];

    entry->text = entry->host_path;
    entry->launch.system = true;
    entry->launch.read_only = read_only;
    entry->launch.host_uid = geteuid();
    entry->launch.host_gid = getegid();
    entry->launch.uid = user->uid;
    entry->launch.gid = user->gid;
    settle_newest(view);
    return 0;
}

static int add_shares(struct tool_search *search, struct view *view, const struct user *user,
                      struct table *parents)
{
    struct table found = search->shares;

    /* What holds another then comes before it, and takes its place. */
    table_sort(&found);
    search->shares = (struct table){0};
    for (const struct row *row = found.rows; row < found.rows + found.count; row++) {
        if (is_taken(view, row->key, user))
            continue;
        if (search->shares.count == SHARES_MAX)
            return complain(-E2BIG, "--host-tools: PATH leads to more than %d installations",
                            SHARES_MAX);
        add_parents(view, row->key, user, parents);

        int error = add_share(view, row->key, user, true);

        if (error) {
            table_add(&search->left_out, row->key,
                      word_printf("cannot be shared: %s", strerror(-error)));
            continue;
        }
        table_add(&search->shares, row->key, row->value);
        /* A version manager writes these anew whenever a shell starts. */
        if (has_entry(row->key, "shims"))
            add_share(view, path_clean(row->key, "shims"), user, false);
    }
    return 0;
}

static bool has_entry_at(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->count; i++)
        if (strcmp(view->entries[i].path, path) == 0)
            return true;
    return false;
}

static void add_links(const struct tool_search *search, struct view *view, const struct user *user,
                      struct table *parents)
{
    for (const struct row *row = search->links.rows; row < search->links.rows + search->links.count;
         row++) {
        if (is_taken(view, row->key, user) || has_entry_at(view, row->key) ||
            path_is_within(row->key, "/proc") || path_is_within(row->key, "/dev"))
            continue;
        add_parents(view, row->key, user, parents);
        view_add(view, ENTRY_SYMLINK, row->key)->text = route_link_target(row->key);
        settle_newest(view);
    }
}

/* What PATH itself names would be missed, and its absence not understood. */
static void tell_left_out(const struct tool_search *search)
{
    struct words directories = search_path_split(getenv("PATH"));

    for (size_t i = 0; search->left_out.count && i < directories.count; i++) {
        const char *directory = directories.items[i];
        struct route route;
        const char *why = directory[0] == '/' && route_find(directory, &route)
                              ? table_find(&search->left_out, route.end)
                              : NULL;

        if (why)
            notice("--host-tools leaves out %s, which %s; -v would share it", shell_word(route.end),
                   why);
    }
}

/* A shell passes over a link that leads nowhere, and runs the next program of that name. */
static void tell_swapped(const struct tool_search *search, const struct view *view)
{
    for (size_t i = 0; i < search->refused.count; i++) {
        const char *name = basename(search->refused.rows[i].key);
        const char *end = search->refused.rows[i].value, *why = table_find(&search->left_out, end);
        const char *systems = why ? search_path_find(DEFAULT_PATH, name) : NULL;
        const char *callers = systems && !view_shows(view, end) ? caller_would_run(name) : NULL;
        struct route route;

        if (callers && route_find(callers, &route) && strcmp(route.end, end) == 0)
            notice("%s will be %s: your shell's is %s, which %s; -v would share it",
                   shell_word(name), systems, shell_word(end), why);
    }
}

int tools_add(struct tools *tools, struct view *view, const struct options *options,
              const struct user *user)
{
    struct author author;
    struct table parents = {0};

    *tools = (struct tools){0};
    if (options->rootfs || options->image)
        return options->host_tools
                   ? complain(-EINVAL, "--host-tools needs the host's system, and so cannot go "
                                       "with --rootfs or --image")
                   : 0;
    if (!options->host_tools) {
        tools_count_shared_path(tools, view);
        return 0;
    }

    author_ask(&author, options->workspace);
    tools_search(&tools->search, view, user->shell, options->command[0]);

    int error = add_shares(&tools->search, view, user, &parents);

    add_links(&tools->search, view, user, &parents);
    tell_left_out(&tools->search);
    tell_swapped(&tools->search, view);
    tools_choose_variables(tools, view, user, options->home);

    const char *settings = author_settings(&author);

    /* As the system's, they yield to a repository's, and to those of a lasting home. */
    if (settings) {
        view_add(view, ENTRY_TEXT, GIT_SETTINGS)->text = settings;
        words_add(&tools->variables, "GIT_CONFIG_SYSTEM=" GIT_SETTINGS);
    }
    return error;
}
