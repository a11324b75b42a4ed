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

/* A version manager looks for these from the current directory upwards. */
static const char *const version_files[] = {
    ".python-version", ".ruby-version",  ".node-version",
    ".tool-versions",  "rust-toolchain", "rust-toolchain.toml",
};

/* The file that named a path, if a stranger may have written it, and the tree that is theirs. */
struct source {
    const char *file, *tree;
};

static const struct source the_user;

static void follow_program(struct tool_search *search, const char *path, struct source source);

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

    for (size_t i = 0; !share && i < search->strangers.count; i++)
        if (path_is_within(path, search->strangers.items[i]))
            return search->strangers.items[i];
    return share ? share->host_path : NULL;
}

static void add_strangers_trees(struct tool_search *search)
{
    const char *current = getcwd(NULL, 0), *repository;

    if (current && !place_is_broad(current))
        words_add(&search->strangers, current);
    if (current && (repository = repository_around(current)))
        words_add(&search->strangers, repository);
    for (size_t i = 0; i < search->view->count; i++) {
        const struct view_entry *entry = &search->view->entries[i];

        if (entry->launch.guarded && (repository = repository_around(entry->host_path)))
            words_add(&search->strangers, repository);
    }
}

/* The stranger's file by which a route leaves their tree, or NULL. */
static const char *find_culprit(const struct tool_search *search, const struct route *route,
                                struct source source)
{
    if (source.tree && !path_is_within(route->end, source.tree))
        return source.file;
    for (size_t i = 0; i < route->links.count; i++)
        if (!path_is_within(route->end, strangers_tree(search, route->links.items[i]) ?: ""))
            return route->links.items[i];
    return NULL;
}

/* Takes a route, unless a stranger chose where it ends. */
static bool take(struct tool_search *search, const struct route *route, struct source source)
{
    const char *culprit = find_culprit(search, route, source);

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
        table_add(&search->links, route->links.items[i], "");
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

    if (route_find(path, &route) && take(search, &route, the_user))
        share(search, route.end);
}

static void follow_venv(struct tool_search *search, const char *prefix)
{
    const char *home = is_new(search, 'v', prefix) ? venv_home(prefix) : NULL;
    struct source source = {path_clean(prefix, "pyvenv.cfg"), prefix};

    if (!home)
        return;
    follow_program(search, path_clean(prefix, "bin/python"), source);
    follow_program(search, word_printf("%s/python3", home), source);
}

static void share_parts(struct tool_search *search, const char *prefix)
{
    /* ~/.local is a prefix, though its `share` is everyone's. ~/lib may be anything. */
    if (place_is_broad(prefix) && strcmp(basename(prefix), ".local") != 0)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(prefix_parts); i++) {
        const char *part = path_clean(prefix, prefix_parts[i]);
        struct route route;

        if (!place_is_broad(part) && route_find(part, &route) &&
            take(search, &route,
                 (struct source){part, route.links.count ? repository_around(prefix) : NULL}))
            share(search, route.end);
    }
}

static struct installation installation_of(struct tool_search *search, const char *directory)
{
    struct installation *known = table_find(&search->seen, directory);

    if (!known) {
        known = (void *)word_alloc(sizeof *known);
        *known = installation_around(directory);
        table_add(&search->seen, directory, known);
    }
    return *known;
}

/* Shares what the programs in a directory need, but for the directory itself. */
static struct installation share_around(struct tool_search *search, const char *directory)
{
    struct installation found = installation_of(search, directory);

    if (!is_new(search, 'a', directory))
        return found;
    if (!view_users_share(search->view, directory)) {
        if (found.whole && is_new(search, 'w', found.prefix))
            share_path(search, found.prefix);
        else if (!found.whole && is_named_for_programs(directory))
            share_parts(search, found.prefix);
    }
    if (found.of_project)
        follow_venv(search, found.prefix);
    return found;
}

/* A stranger gets Python, but not conda's other environments or the product that it came with. */
static bool share_python_alone(struct tool_search *search, const char *bin)
{
    struct installation found = installation_of(search, bin);
    const char *prefix = parent_of(bin);

    if (found.packaged ? !has_entry(found.prefix, "envs") : strcmp(found.prefix, prefix) == 0)
        return false;
    share(search, bin);
    share_parts(search, prefix);
    share_path(search, path_clean(prefix, "ssl"));
    return true;
}

/* ---- Programs. ---- */

static bool is_on_path(const char *directory)
{
    struct words entries = search_path_split(getenv("PATH"));
    struct route route;

    for (size_t i = 0; i < entries.count; i++)
        if (entries.items[i][0] == '/' && route_find(entries.items[i], &route) &&
            strcmp(route.end, directory) == 0)
            return true;
    return false;
}

static struct source source_of_script(struct tool_search *search, const char *path)
{
    const char *directory = parent_of(path), *tree = strangers_tree(search, path);

    if (tree || view_is_system(path))
        return (struct source){path, tree};

    struct installation around = installation_of(search, directory);

    if (around.of_project)
        return (struct source){path, around.prefix};
    tree = repository_around(directory);
    return (struct source){path, tree && !is_on_path(directory) ? tree : NULL};
}

static void follow_script(struct tool_search *search, const char *path)
{
    struct words leads = {0};

    script_leads(AT_FDCWD, path, &leads);
    for (size_t i = 0; i < leads.count; i++)
        if (!view_is_distributions(leads.items[i]))
            follow_program(search, leads.items[i], source_of_script(search, path));
}

static void follow_program(struct tool_search *search, const char *path, struct source source)
{
    struct route route;

    if (!is_new(search, 'p', word_printf("%s:%s", path, source.tree ?: "")) ||
        !route_find(path, &route) || !route_ends_at_program(&route))
        return;
    if (!take(search, &route, source)) {
        table_add(&search->refused, path, route.end);
        return;
    }

    const char *directory = parent_of(route.end);

    if (!view_is_system(route.end) &&
        !(find_culprit(search, &route, source) && share_python_alone(search, directory)) &&
        !share_around(search, directory).whole && !view_users_share(search->view, route.end))
        share(search, is_named_for_programs(directory) && !place_is_broad(directory) ? directory
                                                                                     : route.end);
    /* npm writes no path of the host's into a script. */
    if (!strstr(route.end, "/node_modules/") && is_new(search, 'r', route.end))
        follow_script(search, route.end);
}

/* In a package manager's tree, or in one of the user's shares, only a link can leave it. */
static void follow_entries(struct tool_search *search, const char *directory,
                           struct installation around)
{
    const struct view_entry *share = view_users_share(search->view, directory);
    const char *tree = around.packaged ? around.prefix : share ? share->host_path : NULL;
    struct words names = programs_that_lead_out(directory, tree);

    for (size_t i = 0; i < names.count; i++) {
        const char *path = search->cause = path_clean(directory, names.items[i]);

        follow_program(search, path, around.of_project ? (struct source){path, tree} : the_user);
    }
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
    if (!route_find(path, &route) || !S_ISDIR(route.mode) || !take(search, &route, the_user) ||
        !is_new(search, 'd', route.end))
        return;

    struct installation around =
        view_is_system(route.end) ? (struct installation){0} : share_around(search, route.end);

    if (view_users_share(search->view, route.end) && !view_shows(search->view, route.end))
        return;
    share(search, route.end);
    follow_entries(search, route.end, around);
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

/* Without the one that holds for the workspace, a shim would run the system's program. */
static void share_version_files(struct tool_search *search, const char *workspace)
{
    search->cause = "--workspace";
    for (const char *above = workspace; !place_is_broad(above);) {
        above = parent_of(above);
        for (size_t i = 0; i < ARRAY_SIZE(version_files); i++) {
            const char *path = path_clean(above, version_files[i]);
            struct route route;

            if (route_find(path, &route) && S_ISREG(route.mode) && take(search, &route, the_user) &&
                (!route.links.count || !strangers_tree(search, path)))
                share(search, route.end);
        }
    }
}

static void follow_workspace(struct tool_search *search, const char *workspace)
{
    /* uv, poetry and editors use these without their being activated. */
    follow_venv(search, search->cause = path_clean(workspace, ".venv"));
    follow_venv(search, search->cause = path_clean(workspace, "venv"));
    share_version_files(search, workspace);
}

void tools_search(struct tool_search *search, const struct view *view, const char *shell,
                  const char *program)
{
    struct words directories = search_path_split(getenv("PATH") ?: DEFAULT_PATH);

    *search = (struct tool_search){.view = view};
    add_strangers_trees(search);
    for (size_t i = 0; i < directories.count; i++)
        if (directories.items[i][0] == '/' && !is_windows(directories.items[i]))
            follow_directory(search, directories.items[i]);
    follow_companions(search);
    follow_variables(search);
    for (size_t i = 0; i < view->count; i++)
        if (view->entries[i].role == ROLE_WORKSPACE)
            follow_workspace(search, view->entries[i].host_path);
    search->cause = "SHELL";
    follow_program(search, shell, the_user);
    if (getenv("SHELL") && getenv("SHELL")[0] == '/')
        follow_program(search, getenv("SHELL"), the_user);
    if (program && (program = search->cause = caller_would_run(program)))
        follow_program(search, program, the_user);
}
