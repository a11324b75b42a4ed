/* Which of the caller's variables the guest gets for its tools. None of them can hold a secret. */
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/plan/tools/find/places.h"
#include "cmd/plan/tools/tools.h"
#include "cmd/plan/view/route.h"
#include "cmd/plan/view/view.h"

/* They choose among tools, or say who the author is. */
static const char *const choices[] = {
    "*ENV_VERSION",
    "ASDF_*_VERSION",
    "MISE_*_VERSION",
    "RUSTUP_TOOLCHAIN",
    "GOTOOLCHAIN",
    "CONDA_DEFAULT_ENV",
    "CONDA_SHLVL",
    "CC",
    "CXX",
    "FC",
    "AR",
    "LD",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
};

/* They are paths, but of the caller's session and not of a tool; or they are set by other rules. */
static const char *const not_of_tools[] = {
    "_",     "PWD",        "OLDPWD",  "INIT_CWD",        "HOME",   "PATH",  "SHELL",    "TMP*",
    "TEMP*", "GIT_*",      "SSH_*",   "*SSL*",           "*CERT*", "*_CA*", "*ASKPASS", "BASH_ENV",
    "ENV",   "LD_PRELOAD", "CORDON*", "XDG_RUNTIME_DIR",
};

/* Where the guest installs what would go into one of the caller's directories, which it cannot. */
#define OWN_PREFIX ".installed"

static const struct installer {
    const char *variable, *below_prefix;
} installers[] = {
    {"npm_config_prefix", ""}, {"CARGO_INSTALL_ROOT", ""}, {"UV_TOOL_BIN_DIR", "/bin"},
    {"PIPX_BIN_DIR", "/bin"},  {"GOBIN", "/bin"},
};

static bool matches(const char *name, const char *const *globs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(globs[i], name, 0) == 0)
            return true;
    return false;
}

/* As CARGO_HOME is, of which only `bin` is shared. */
static bool lies_above_share(const struct tool_search *search, const char *path)
{
    for (size_t i = 0; i < search->shares.count; i++)
        if (path_is_within(search->shares.rows[i].key, path))
            return true;
    return false;
}

/* Does it name something that the guest has too? Then the name tells it nothing new. */
static bool is_guests_too(const struct tools *tools, const struct view *view, const char *path)
{
    struct route route;

    return path[0] == '/' && route_find(path, &route) &&
           (view_is_system(route.end) || view_shows(view, route.end) ||
            lies_above_share(&tools->search, route.end));
}

/* A path, or the part of a list of them that the guest has. NULL if that is nothing. */
static const char *shared_part(const struct tools *tools, const struct view *view,
                               const char *value)
{
    struct words paths = search_path_split(value);
    const char *kept = NULL;

    for (size_t i = 0; i < paths.count; i++)
        if (is_guests_too(tools, view, paths.items[i]))
            kept = kept ? word_printf("%s:%s", kept, paths.items[i]) : paths.items[i];
    return kept;
}

/* The first value stands. npm reads its names in either case. */
static void set(struct tools *tools, const char *name, const char *value)
{
    const char *start = word_printf("%s=", name);

    for (size_t i = 0; i < tools->variables.count; i++)
        if (strncasecmp(tools->variables.items[i], start, strlen(start)) == 0)
            return;
    if (value)
        words_add(&tools->variables, word_printf("%s%s", start, value));
}

/* Python has one place for a user's packages, and the caller's must not be lost. */
static bool has_python_packages(const struct user *user)
{
    glob_t found;
    const char *base = getenv("PYTHONUSERBASE") ?: path_clean(user->home, ".local");
    bool any =
        glob(word_printf("%s/lib/py*/site-packages/*", base), GLOB_NOSORT, NULL, &found) == 0;

    globfree(&found);
    return any;
}

/* It is last in PATH, so that no guest can replace one of the caller's tools for the next. */
static void set_own_prefix(struct tools *tools, const struct user *user)
{
    const char *prefix = path_clean(user->home, OWN_PREFIX);

    set(tools, "PATH", word_printf("%s:%s/bin", getenv("PATH") ?: DEFAULT_PATH, prefix));
    if (!has_python_packages(user))
        set(tools, "PYTHONUSERBASE", prefix);
    for (size_t i = 0; i < ARRAY_SIZE(installers); i++)
        set(tools, installers[i].variable, word_printf("%s%s", prefix, installers[i].below_prefix));
}

void tools_choose_variables(struct tools *tools, const struct view *view, const struct user *user,
                            bool home_lasts)
{
    const char *shell = getenv("SHELL");

    if (home_lasts)
        set_own_prefix(tools, user);
    set(tools, "PATH", getenv("PATH"));
    set(tools, "SHELL", shell && is_guests_too(tools, view, shell) ? shell : user->shell);
    set(tools, "USER", user->name);
    set(tools, "LOGNAME", user->name);
    for (char **variable = environ; *variable; variable++) {
        const char *value = strchr(*variable, '=');
        const char *name = value ? word_printf("%.*s", (int)(value++ - *variable), *variable) : "";

        if (!*name)
            continue;
        if (matches(name, choices, ARRAY_SIZE(choices)))
            set(tools, name, value);
        else if (strchr("/:", value[0]) && !matches(name, not_of_tools, ARRAY_SIZE(not_of_tools)))
            set(tools, name, shared_part(tools, view, value));
    }
}

/* Where the guest has a directory of the host's, or NULL. */
static const char *find_in_view(const struct view *view, const char *directory)
{
    struct route route;

    if (directory[0] != '/' || !route_find(directory, &route) || !S_ISDIR(route.mode))
        return NULL;

    const struct view_entry *share = view_users_share(view, route.end);

    if (share)
        return word_printf("%s%s", share->path, route.end + strlen(share->host_path));
    return view_is_system(route.end) ? route.end : NULL;
}

void tools_count_shared_path(struct tools *tools, const struct view *view)
{
    struct words callers = search_path_split(getenv("PATH"));
    const char *path = "";
    bool has_default = false;
    struct table seen = {0};

    /* The usual directories stay together, where the caller has the first of them. */
    for (size_t i = 0; i < callers.count; i++) {
        bool is_usual = strstr(":" DEFAULT_PATH ":", word_printf(":%s:", callers.items[i]));
        const char *inside = is_usual ? DEFAULT_PATH : find_in_view(view, callers.items[i]);

        if (inside && (is_usual || !strchr(inside, ':')) && table_add(&seen, inside, ""))
            path = word_printf("%s:%s", path, inside);
        has_default |= is_usual;
    }
    set(tools, "PATH", word_printf("%s%s", path, has_default ? "" : ":" DEFAULT_PATH) + 1);
}
