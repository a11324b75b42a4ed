/* The default view: the host's system directories, and what is public in its /etc. */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/procfs.h"
#include "cmd/plan/etc/copy.h"
#include "cmd/plan/view/route.h"
#include "cmd/plan/view/view.h"

/* In a user namespace, root's files show this owner. */
#define OVERFLOW_ID 65534

static const char *const system_directories[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
};

/*
 * Shown as it is now, whether or not a package vouches for it and there is a copy of /etc: what a
 * host writes for itself, and what people edit for programs that need it. Nothing here says who or
 * where the host is, or is a usual place for a password. A pattern may match the first component
 * only.
 */
static const char *const needed_in_etc[] = {
    /* Linking, and Debian's and Fedora's choice of programs. */
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "ld-musl-*",
    "alternatives",
    /* What the system is. */
    "os-release",
    "debian_version",
    "lsb-release",
    "localtime",
    "timezone",
    "locale.alias",
    /* Tables. */
    "services",
    "protocols",
    "mime.types",
    "magic",
    "terminfo",
    "fonts",
    "shells",
    /* Public certificates. */
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/cert.pem",
    "pki/tls/openssl.cnf",
    "ca-certificates/extracted",
    "crypto-policies",
    "gnutls/config",
    /* Shells and languages, whose files under /usr link here. */
    "bash.bashrc",
    "inputrc",
    "gitconfig",
    "python3*",
    "perl",
    "java-*",
    "maven/m2.conf",
    "maven/logging",
    "php",
    "R",
    "matplotlibrc",
    "fpc*.cfg",
    "gnucobol",
    "groff",
    "vim",
};

bool view_is_system(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(system_directories); i++)
        if (path_is_within(path, system_directories[i]))
            return true;
    return false;
}

bool view_is_distributions(const char *path)
{
    return view_is_system(path) && !path_is_within(path, "/usr/local");
}

static struct view_entry *add_system(struct view *view, const char *path, int fd, bool is_directory,
                                     bool read_only)
{
    struct view_entry *entry = view_add(view, ENTRY_HOST, path);
    entry->host_path = entry->text = path;
    entry->is_directory = is_directory;
    entry->launch.fd = fd;
    entry->launch.graft = strchr(path + 1, '/') != NULL;
    entry->launch.public_only = entry->launch.system = true;
    entry->launch.read_only = read_only;
    entry->launch.host_uid = entry->launch.host_gid = OVERFLOW_ID;
    return entry;
}

void view_add_public(struct view *view, const char *path, bool read_only)
{
    struct stat st;

    if (lstat(path, &st) || !(st.st_mode & S_IROTH))
        return;
    if (S_ISLNK(st.st_mode))
        view_add(view, ENTRY_SYMLINK, path)->text = route_link_target(path);
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return;
    int fd = open(path, O_CLOEXEC | O_NOFOLLOW | (S_ISDIR(st.st_mode) ? O_PATH : O_RDONLY));
    if (fd >= 0)
        add_system(view, path, fd, S_ISDIR(st.st_mode), read_only);
}

static bool is_needed(const char *path)
{
    for (size_t i = 0;
         strncmp(path, "/etc/", strlen("/etc/")) == 0 && i < ARRAY_SIZE(needed_in_etc); i++)
        if (fnmatch(needed_in_etc[i], path + strlen("/etc/"), FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

static int add_etc_copy(struct view *view, bool read_only)
{
    const char *path;
    int fd = etc_copy_open(is_needed, &path);
    struct view_entry *entry = fd < 0 ? NULL : add_system(view, "/etc", fd, true, read_only);

    if (entry) {
        entry->host_path = path;
        entry->launch.graft = entry->launch.is_copy = true;
    }
    return fd;
}

static void add_if_needed(struct view *view, const char *name, int copy, bool read_only)
{
    size_t len = strlen(name);

    for (size_t i = 0; i < ARRAY_SIZE(needed_in_etc); i++) {
        const char *needed = needed_in_etc[i], *path = NULL;

        if (needed[0] != name[0])
            continue;
        if (strchr(needed, '*') && fnmatch(needed, name, 0) == 0)
            path = word_printf("/etc/%s", name);
        else if (strncmp(needed, name, len) == 0 && (!needed[len] || needed[len] == '/'))
            path = word_printf("/etc/%s", needed);
        /* A share of its own costs a start much more than this question does. */
        if (path && !etc_copy_is_current(copy, path))
            view_add_public(view, path, read_only);
    }
}

static void add_text(struct view *view, const char *path, const char *text)
{
    view_add(view, ENTRY_TEXT, path)->text = text;
}

void view_add_system(struct view *view, const struct user *user, bool read_only)
{
    int copy = add_etc_copy(view, read_only);

    for (size_t i = 0; i < ARRAY_SIZE(system_directories); i++)
        view_add_public(view, system_directories[i], read_only);

    AUTO_DIR DIR *etc = opendir("/etc");
    for (const struct dirent *entry; etc && (entry = readdir(etc));)
        add_if_needed(view, entry->d_name, copy, read_only);

    add_text(view, "/etc/passwd", user->passwd);
    add_text(view, "/etc/group", user->group);
    add_text(view, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
    add_text(view, "/etc/host.conf", "multi on\n");
    view_add(view, ENTRY_SYMLINK, "/etc/mtab")->text = "/proc/mounts";
    view_add(view, ENTRY_DIRECTORY, "/var/tmp")->launch.mode = 01777;
    view_add(view, ENTRY_DIRECTORY, "/run")->launch.mode = 0755;
    view_add(view, ENTRY_SYMLINK, "/var/run")->text = "/run";
}
