#include "cmd/plan/tools/find/places.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/secrets/names.h"
#include "base/host/table.h"
#include "cmd/plan/view/route.h"

/* These, and whatever holds one of them, are broad. */
static const char *const broad_in_home[] = {
    ".cache", ".config", ".local/share", ".local/state", "Desktop", "Documents", "Downloads",
};
static const char *const broad_by_variable[] = {
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "TMPDIR",
};
static const char *const broad_anywhere[] = {
    "/",      "/home",      "/home/*",     "/root",       "/opt",           "/srv",   "/tmp",
    "/mnt",   "/mnt/*",     "/media",      "/media/*",    "/var",           "/var/*", "/run",
    "/run/*", "/media/*/*", "/var/home/*", "/run/user/*", "/run/media/*/*",
};

/* All that lies below a directory of such a name is one package manager's. */
static const char *const stores[] = {"/nix/store", "/gnu/store"};

const char *parent_of(const char *path)
{
    return must_allocate(strndup(path, MAX(strrchr(path, '/') - path, 1)));
}

bool has_entry(const char *directory, const char *name)
{
    return access(path_clean(directory, name), F_OK) == 0;
}

const char *caller_home(void)
{
    static const char *home;
    const char *given = getenv("HOME");

    home = home ?: given && given[0] == '/' ? realpath(given, NULL) : NULL;
    return home && home[1] && !strpbrk(home, ":\n") ? home : NULL;
}

static void add_broad(struct words *broad, const char *path)
{
    struct route route;

    words_add(broad, path_clean("/", path));
    if (path[0] == '/' && route_find(path, &route) && route.links.count)
        words_add(broad, route.end);
}

static const struct words *broad_places(void)
{
    static struct words broad;

    if (broad.count)
        return &broad;
    words_add(&broad, "/");
    for (size_t i = 0; caller_home() && i < ARRAY_SIZE(broad_in_home); i++)
        add_broad(&broad, path_clean(caller_home(), broad_in_home[i]));
    for (size_t i = 0; i < ARRAY_SIZE(broad_by_variable); i++)
        if (getenv(broad_by_variable[i]))
            add_broad(&broad, getenv(broad_by_variable[i]));
    return &broad;
}

bool place_is_broad(const char *directory)
{
    const struct words *broad = broad_places();

    for (size_t i = 0; i < broad->count; i++)
        if (path_is_within(broad->items[i], directory))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(broad_anywhere); i++)
        if (broad_anywhere[i][1] == directory[1] &&
            fnmatch(broad_anywhere[i], directory, FNM_PATHNAME) == 0)
            return true;

    /* In any home, since $HOME need not be the user's own. */
    return word_among(basename(directory), ".cache", ".config", ".local") ||
           fnmatch("*/.local/share", directory, 0) == 0;
}

/* Kept changes, lasting homes and images are other sandboxes' business. */
static bool is_cordons(const char *path)
{
    const struct words *broad = broad_places();

    for (size_t i = 0; strstr(path, "/cordon") && i < broad->count; i++)
        if (strncmp(path, broad->items[i], strlen(broad->items[i])) == 0 &&
            path_is_within(path + strlen(broad->items[i]), "/cordon"))
            return true;
    return false;
}

/* Most paths share all but their last few names, so each directory is judged once. */
static enum secrecy judge(const char *path, bool is_directory)
{
    static struct table directories;
    const enum secrecy *known = is_directory ? table_find(&directories, path) : NULL;

    if (known || !path[1])
        return known ? *known : SECRECY_NONE;

    struct shared_path whole = {path, strlen(path), .guest_root = ""};
    enum secrecy secrecy = secrecy_by_default(judge(parent_of(path), true), &whole, is_directory);

    if (is_directory)
        table_add(&directories, path, memcpy(word_alloc(sizeof secrecy), &secrecy, sizeof secrecy));
    return secrecy;
}

const char *place_refusal(const char *path, bool is_directory)
{
    if (is_directory && place_is_broad(path))
        return "holds more than tools";
    if (path_is_within(path, "/etc") || path_is_within(path, "/dev"))
        return "is the host's own";
    if (is_cordons(path))
        return "is cordon's own";
    return judge(path, is_directory) == SECRECY_HIDDEN ? "holds credentials" : NULL;
}

bool is_named_for_programs(const char *directory)
{
    return word_among(basename(directory), "bin", "sbin", "libexec", "shims", "condabin");
}

/* As an unpacked release is: v20.11.1, apache-maven-3.9.6. */
static bool is_named_for_version(const char *directory)
{
    return fnmatch("*[0-9].[0-9]*", basename(directory), 0) == 0;
}

bool is_python(const char *program)
{
    const char *directory = parent_of(program), *prefix = parent_of(directory);
    glob_t landmarks;

    if (fnmatch("@(python|pypy)*([0-9.dmt])", basename(program), FNM_EXTMATCH) != 0 ||
        strcmp(basename(directory), "bin") != 0)
        return false;
    if (is_named_for_version(prefix))
        return true;

    bool found = glob(path_clean(prefix, "lib*/py*/os.py"), GLOB_NOSORT, NULL, &landmarks) == 0;

    globfree(&landmarks);
    return found;
}

/* The start of `path`, up to the first `name` in it; or NULL. */
static const char *through(const char *path, const char *name)
{
    for (const char *at = path; (at = strstr(at, name)); at++)
        if (path_is_within(at, name))
            return word_printf("%.*s%s", (int)(at - path), path, name);
    return NULL;
}

static struct installation packages_around(const char *directory, const char *prefix)
{
    const char *cellar = through(directory, "/Cellar");
    const char *modules = through(directory, "/node_modules");
    struct installation found = {.whole = true, .packaged = true};

    for (size_t i = 0; i < ARRAY_SIZE(stores); i++)
        if (path_is_within(directory, stores[i]))
            found.prefix = stores[i];
    found.prefix = found.prefix ?: cellar ? parent_of(cellar) : NULL;
    if (found.prefix || (!modules && place_is_broad(prefix)))
        return found;
    found.of_project = modules || has_entry(prefix, "pyvenv.cfg");
    if (found.of_project || has_entry(prefix, "conda-meta") || has_entry(prefix, "Cellar"))
        found.prefix = modules ?: prefix;
    return found;
}

/* pyenv, asdf, mise and their kin. */
static bool is_version_manager(const char *prefix)
{
    return has_entry(prefix, "shims") &&
           (has_entry(prefix, "versions") || has_entry(prefix, "installs"));
}

static bool is_release(const char *directory, const char *prefix)
{
    /* A folder of the user's own may have a number in its name too. */
    if (is_named_for_version(prefix))
        return prefix != directory || strstr(prefix, "/.") || has_entry(prefix, "lib");
    return has_entry(prefix, "lib/jvm.cfg") || has_entry(prefix, "pkg/tool") ||
           has_entry(prefix, "packages/flutter");
}

struct installation installation_around(const char *directory)
{
    const char *prefix = is_named_for_programs(directory) ? parent_of(directory) : directory;
    struct installation packages = packages_around(directory, prefix);

    if (packages.prefix && !place_is_broad(packages.prefix))
        return packages;
    if (strncmp(directory, "/opt/", strlen("/opt/")) == 0) {
        int len = (int)(strchrnul(directory + strlen("/opt/"), '/') - directory);
        const char *package = word_printf("%.*s", len, directory);

        if (!place_is_broad(package))
            return (struct installation){package, .whole = true};
    }
    return (struct installation){
        prefix, .whole = !place_is_broad(prefix) &&
                         (is_version_manager(prefix) || is_release(directory, prefix))};
}

const char *repository_around(const char *directory)
{
    const char *top = NULL;

    for (; !place_is_broad(directory); directory = parent_of(directory))
        top = has_entry(directory, ".git") ? directory : top;
    return top;
}

const char *path_in_home(const char *name)
{
    static const struct {
        const char *usual, *variable;
    } bases[] = {{".config", "XDG_CONFIG_HOME"},
                 {".local/share", "XDG_DATA_HOME"},
                 {".local/state", "XDG_STATE_HOME"}};

    for (size_t i = 0; i < ARRAY_SIZE(bases); i++) {
        const char *moved = getenv(bases[i].variable);

        if (moved && moved[0] == '/' && path_is_within(name, bases[i].usual))
            return word_printf("%s%s", moved, name + strlen(bases[i].usual));
    }
    return path_clean(caller_home(), name);
}
