#include "cmd/plan/tools/find/search.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/plan/tools/find/leads.h"
#include "cmd/plan/tools/find/listing.h"
#include "cmd/plan/tools/find/places.h"
#include "cmd/plan/view/route.h"
#include "cmd/plan/view/view.h"

/* What a prefix has for its programs' sake. */
static const char *const prefix_parts[] = {"lib", "lib64", "libexec", "include", "share"};

/* What a program keeps away from its own directory: where the variable says, or in the home. */
static const struct companion {
    const char *program, *variable, *in_home;
} companions[] = {
    {"rustup", "RUSTUP_HOME", ".rustup"},
    {"cargo", "RUSTUP_HOME", ".rustup"},
    {"python3", "PYTHONUSERBASE", ".local/lib"},
    {"uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"},
    {"mise", "MISE_DATA_DIR", ".local/share/mise"},
    {"mise", "MISE_GLOBAL_CONFIG_FILE", ".config/mise/config.toml"},
    {"mise", NULL, ".local/state/mise/trusted-configs"},
    {"mise", NULL, ".tool-versions"},
    {"asdf", "ASDF_DATA_DIR", ".asdf"},
    {"asdf", NULL, ".tool-versions"},
    {"pyenv", "PYENV_ROOT", ".pyenv"},
    {"pyenv", NULL, ".python-version"},
    {"rbenv", "RBENV_ROOT", ".rbenv"},
    {"volta", NULL, ".volta/tools"},
};

/* Each names an installation that programs use without asking PATH. */
static const char *const installation_variables[] = {
    "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME",    "GOROOT",           "DOTNET_ROOT",
    "GEM_HOME",    "CUDA_HOME",    "ANDROID_HOME", "ANDROID_SDK_ROOT",
};

static void follow_program(struct tool_search *search, const char *path, const char *from);

static bool is_new(struct tool_search *search, char kind, const char *path)
{
    return table_add(&search->seen, word_printf("%c%s", kind, path), "");
}

const char *tools_share_holding(const struct tool_search *search, const char *path)
{
    const char *outermost = NULL;

    for (size_t i = 0; i < search->shares.count; i++)
        if (path_is_within(outermost ?: path, search->shares.rows[i].key))
            outermost = search->shares.rows[i].key;
    return outermost;
}

/* ---- Whose word is taken. ---- */

/* The top of the tree around `path` that a stranger may have written, or NULL. */
static const char *strangers_tree(const struct tool_search *search, const char *path)
{
    const struct view_entry *share = view_users_share(search->view, path);
    const char *current = search->current_directory;

    return share ? share->host_path : current && path_is_within(path, current) ? current : NULL;
}

static bool leads_out(const struct tool_search *search, const char *from, const char *to)
{
    const char *tree = from ? strangers_tree(search, from) : NULL;

    return tree && !path_is_within(to, tree);
}

/* Takes a route, unless a stranger chose where it ends. `from` is the file that gave its start. */
static bool take(struct tool_search *search, const struct route *route, const char *from)
{
    const char *culprit = leads_out(search, from, route->end) ? from : NULL;

    for (size_t i = 0; !culprit && i < route->links.count; i++)
        if (leads_out(search, route->links.items[i], route->end))
            culprit = route->links.items[i];
    if (culprit && !(route_ends_at_program(route) && is_python(route->end))) {
        if (!view_is_system(route->end))
            table_add(
                &search->left_out, route->end,
                word_printf("is named by %s, which may be a stranger's", shell_word(culprit)));
        return false;
    }

    const char *refusal = place_refusal(route->end, S_ISDIR(route->mode));

    if (refusal && !view_users_share(search->view, route->end))
        table_add(&search->left_out, route->end, refusal);
    for (size_t i = 0; !refusal && i < route->links.count; i++)
        table_add(&search->links, route->links.items[i], route_link_target(route->links.items[i]));
    return !refusal;
}

/* ---- Installations. ---- */

static bool is_in_view(const struct tool_search *search, const char *path)
{
    return view_is_system(path) || view_shows(search->view, path);
}

static void share(struct tool_search *search, const char *real)
{
    if (!is_in_view(search, real))
        table_add(&search->shares, real, search->cause);
}

static void share_path(struct tool_search *search, const char *path)
{
    struct route route;

    if (route_find(path, &route) && take(search, &route, NULL))
        share(search, route.end);
}

static void follow_venv(struct tool_search *search, const char *prefix)
{
    const char *home = is_new(search, 'v', prefix) ? venv_home(prefix) : NULL;

    if (!home)
        return;
    follow_program(search, path_clean(prefix, "bin/python"), NULL);
    follow_program(search, word_printf("%s/python3", home), path_clean(prefix, "pyvenv.cfg"));
}

static void share_parts(struct tool_search *search, const char *prefix)
{
    /* ~/.local is a prefix, though its `share` is everyone's. ~/lib may be anything. */
    if (place_is_broad(prefix) && strcmp(basename(prefix), ".local") != 0)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(prefix_parts); i++) {
        const char *part = path_clean(prefix, prefix_parts[i]);

        if (!place_is_broad(part))
            share_path(search, part);
    }
}

/* Shares what the programs in a directory need, but for the directory itself. */
static struct installation share_around(struct tool_search *search, const char *directory)
{
    const struct installation *known = table_find(&search->seen, directory);

    if (known)
        return *known;

    struct installation *found = (void *)word_alloc(sizeof *found);

    *found = installation_around(directory);
    table_add(&search->seen, directory, found);
    if (!view_users_share(search->view, directory)) {
        if (found->whole && is_new(search, 'w', found->prefix))
            share_path(search, found->prefix);
        else if (!found->whole && is_named_for_programs(directory))
            share_parts(search, found->prefix);
    }
    if (found->packaged)
        follow_venv(search, found->prefix);
    return *found;
}

/* ---- Programs. ---- */

static void follow_script(struct tool_search *search, const char *path)
{
    struct words leads = {0};

    script_leads(AT_FDCWD, path, &leads);
    for (size_t i = 0; i < leads.count; i++)
        if (!view_is_distributions(leads.items[i]))
            follow_program(search, leads.items[i], path);
}

static void follow_program(struct tool_search *search, const char *path, const char *from)
{
    struct route route;

    if (!is_new(search, from && strangers_tree(search, from) ? 's' : 'p', path) ||
        !route_find(path, &route) || !route_ends_at_program(&route) || !take(search, &route, from))
        return;
    if (!view_is_system(route.end)) {
        const char *directory = parent_of(route.end);
        struct installation around = share_around(search, directory);

        if (!around.whole && !view_users_share(search->view, route.end))
            share(search, is_named_for_programs(directory) && !place_is_broad(directory)
                              ? directory
                              : route.end);
    }
    if (is_new(search, 'r', route.end))
        follow_script(search, route.end);
}

static void follow_entries(struct tool_search *search, const char *directory)
{
    struct words names = programs_that_lead_out(directory);

    for (size_t i = 0; i < names.count; i++)
        follow_program(search, search->cause = path_clean(directory, names.items[i]), NULL);
}

/* ---- Where the search starts. ---- */

static void follow_companions(struct tool_search *search)
{
    for (size_t i = 0; i < ARRAY_SIZE(companions); i++) {
        const struct companion *companion = &companions[i];
        const char *path = companion->variable ? getenv(companion->variable) : NULL;

        if (!path || path[0] != '/')
            path = caller_home() ? path_in_home(companion->in_home) : NULL;
        if (path && access(path, F_OK) == 0 &&
            (search->cause = caller_would_run(companion->program)))
            share_path(search, path);
    }
}

static void follow_directory(struct tool_search *search, const char *path)
{
    struct route route;

    search->cause = "PATH";
    if (!route_find(path, &route) || !S_ISDIR(route.mode) || !take(search, &route, NULL) ||
        !is_new(search, 'd', route.end))
        return;

    bool packaged = !view_is_system(route.end) && share_around(search, route.end).packaged;

    if (view_users_share(search->view, route.end) && !view_shows(search->view, route.end))
        return;
    share(search, route.end);
    if (!packaged && !view_users_share(search->view, route.end))
        follow_entries(search, route.end);
}

/* Each of its thousands of files would be asked about over a network file system. */
static bool is_windows(const char *directory)
{
    return getenv("WSL_DISTRO_NAME") && fnmatch("/mnt/[a-z]/*", directory, 0) == 0;
}

static void follow_variables(struct tool_search *search)
{
    struct words libraries = search_path_split(getenv("LD_LIBRARY_PATH"));

    for (size_t i = 0; i < ARRAY_SIZE(installation_variables); i++) {
        const char *prefix = getenv(search->cause = installation_variables[i]);

        if (prefix && prefix[0] == '/') {
            share_path(search, prefix);
            follow_venv(search, prefix);
        }
    }
    search->cause = "LD_LIBRARY_PATH";
    for (size_t i = 0; i < libraries.count; i++)
        if (fnmatch("/*/lib*", libraries.items[i], 0) == 0)
            share_path(search, libraries.items[i]);
}

/* uv, poetry and editors use these without their being activated. */
static void follow_workspace(struct tool_search *search)
{
    static const char *const venvs[] = {".venv", "venv"};

    for (size_t i = 0; i < search->view->count; i++)
        for (size_t j = 0; search->view->entries[i].role == ROLE_WORKSPACE && j < ARRAY_SIZE(venvs);
             j++)
            follow_venv(search,
                        search->cause = path_clean(search->view->entries[i].host_path, venvs[j]));
}

void tools_search(struct tool_search *search, const struct view *view, const char *shell,
                  const char *program)
{
    struct words directories = search_path_split(getenv("PATH") ?: DEFAULT_PATH);
    const char *current = getcwd(NULL, 0);

    *search = (struct tool_search){.view = view};
    search->current_directory = current && !place_is_broad(current) ? current : NULL;
    for (size_t i = 0; i < directories.count; i++)
        if (directories.items[i][0] == '/' && !is_windows(directories.items[i]))
            follow_directory(search, directories.items[i]);
    follow_companions(search);
    follow_variables(search);
    follow_workspace(search);
    search->cause = "SHELL";
    follow_program(search, shell, NULL);
    if (getenv("SHELL") && getenv("SHELL")[0] == '/')
        follow_program(search, getenv("SHELL"), NULL);
    if (program && (program = search->cause = caller_would_run(program)))
        follow_program(search, program, NULL);
}
