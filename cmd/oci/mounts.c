#include "cmd/oci/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/host/resolve.h"
#include "cmd/options/options.h"
#include "cmd/plan/view/view.h"

enum {
    READ_ONLY = 1 << 0,
    NO_EXEC = 1 << 1,
    NO_SET_ID = 1 << 2,
    BIND = 1 << 3,
    COPY_UP = 1 << 4,
};

struct mount {
    const char *path, *type, *source;
    unsigned flags;
    mode_t mode;
    uint64_t size;
};

/* Those that change nothing hold of every mount: no device is the host's, and none can be added. */
static const struct {
    const char *name;
    unsigned set, clear;
} known_options[] = {
    {"ro", READ_ONLY, 0}, {"rro", READ_ONLY, 0},     {"rw", 0, READ_ONLY},   {"noexec", NO_EXEC, 0},
    {"exec", 0, NO_EXEC}, {"nosuid", NO_SET_ID, 0},  {"suid", 0, NO_SET_ID}, {"bind", BIND, 0},
    {"rbind", BIND, 0},   {"tmpcopyup", COPY_UP, 0}, {"nodev", 0, 0},        {"dev", 0, 0},
    {"private", 0, 0},    {"rprivate", 0, 0},        {"slave", 0, 0},        {"rslave", 0, 0},
    {"relatime", 0, 0},   {"noatime", 0, 0},         {"strictatime", 0, 0},  {"nodiratime", 0, 0},
    {"defaults", 0, 0},
};

/* The sandbox has its own of each of these, and there only. */
static const struct {
    const char *type, *path;
} furnished[] = {
    {"proc", "/proc"},
    {"sysfs", "/sys"},
    {"cgroup", "/sys/fs/cgroup"},
    {"tmpfs", "/dev"},
    {"devpts", "/dev/pts"},
    {"mqueue", "/dev/mqueue"},
    {"cgroup2", "/sys/fs/cgroup"},
};

json_t *mounts_known_options(void)
{
    json_t *names = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(known_options); i++)
        json_array_append_new(names, json_string(known_options[i].name));
    return names;
}

static bool apply_option(struct mount *mount, const char *option)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
        if (strcmp(option, known_options[i].name) == 0) {
            mount->flags = (mount->flags | known_options[i].set) & ~known_options[i].clear;
            return true;
        }
    }
    if (word_among(mount->type, "devpts"))
        return word_among(option, "newinstance", "ptmxmode=0666", "mode=0620", "gid=5");
    return word_among(mount->type, "tmpfs") &&
           parse_tmpfs_option(option, &mount->size, &mount->mode);
}

static bool is_furnished(const struct mount *mount)
{
    for (size_t i = 0; i < ARRAY_SIZE(furnished); i++)
        if (word_among(mount->type, furnished[i].type) && !strcmp(mount->path, furnished[i].path))
            return true;
    return false;
}

static bool has_entries(const char *directory)
{
    AUTO_DIR DIR *listing = opendir(directory);

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (!word_among(entry->d_name, ".", ".."))
            return true;
    return false;
}

/* Yields the new entry's launch. Files keep their owners. */
static struct launch_entry *share(struct view *view, const char *source, const char *path)
{
    int error = view_share(view, source, path);

    if (error == -ENOTSUP)
        complain(0, "cannot mount %s: only ordinary files and directories can be shared", source);
    else if (error)
        complain_errno(error, "cannot mount %s", source);
    return error ? NULL : &view->entries[view->count - 1].launch;
}

static int add_bind(struct view *view, const struct mount *mount)
{
    struct launch_entry *entry = share(view, mount->source ?: "", mount->path);

    if (!entry)
        return -EINVAL;
    entry->read_only = mount->flags & READ_ONLY;
    entry->keeping = entry->read_only ? KEEP_NOTHING : KEEP_IN_STEP;
    return 0;
}

/* Where the host has the root's own directory `path`, if that holds anything. */
static const char *find_to_copy(const struct view *view, const char *path)
{
    int fd = open_resolving(view->entries[0].launch.fd, path, O_PATH, RESOLVE_AS_ROOT);
    const char *found = word_printf("/proc/self/fd/%d", fd);

    if (fd >= 0 && has_entries(found))
        return found;
    close(fd);
    return NULL;
}

/* A tmpfs that starts as a copy is a share whose changes are not kept. */
static int add_memory(struct view *view, const struct mount *mount)
{
    const char *original = mount->flags & COPY_UP ? find_to_copy(view, mount->path) : NULL;

    if (original)
        return share(view, original, mount->path) ? 0 : -EINVAL;
    view_add(view, ENTRY_MEMORY, mount->path)->launch.mode = mount->mode;
    return 0;
}

/* Engines make a container's /dev/shm on the host, and it must be memory rather than a volume. */
static void recognise_shared_memory(struct mount *mount)
{
    struct stat own, parent;
    struct statfs fs;

    if (strcmp(mount->path, "/dev/shm") != 0 || !mount->source || statfs(mount->source, &fs) ||
        fs.f_type != TMPFS_MAGIC || stat(mount->source, &own) ||
        stat(word_printf("%s/..", mount->source), &parent) || own.st_dev == parent.st_dev ||
        !word_among(basename(mount->source), "shm") || strcmp(mount->source, "/dev/shm") == 0)
        return;
    mount->type = "tmpfs";
    mount->flags &= ~BIND;
    mount->mode = own.st_mode & ALLPERMS;
    mount->size = fs.f_blocks * fs.f_bsize;
}

static void describe(const struct mount *mount, struct text *attributes)
{
    fields_add(attributes, "mount", mount->path);
    fields_add_number(attributes, "noexec", !!(mount->flags & NO_EXEC));
    fields_add_number(attributes, "nosuid", !!(mount->flags & NO_SET_ID));
    fields_add_number(attributes, "ro", !!(mount->flags & READ_ONLY));
    fields_add_number(attributes, "bytes", (int64_t)mount->size);
}

static int add_mount(struct view *view, json_t *object, struct text *attributes)
{
    struct words options = config_words(object, "options");
    struct mount mount = {
        .path = path_clean("/", config_text(object, "destination") ?: ""),
        .type = config_text(object, "type") ?: "none",
        .source = config_text(object, "source"),
        .mode = 01777,
    };

    if (!mount.path[1])
        return complain(-EINVAL, "a mount needs a destination other than /");
    for (size_t i = 0; i < options.count; i++)
        if (!apply_option(&mount, options.items[i]))
            return complain(-ENOTSUP, "cannot honour the option '%s' of the mount at %s",
                            options.items[i], mount.path);
    recognise_shared_memory(&mount);
    describe(&mount, attributes);

    if ((mount.flags & BIND) || word_among(mount.type, "bind"))
        return add_bind(view, &mount);
    if (is_furnished(&mount))
        return 0;
    if (word_among(mount.type, "tmpfs"))
        return add_memory(view, &mount);
    return complain(-ENOTSUP, "cannot honour a mount of type %s at %s", mount.type, mount.path);
}

static int add_root(struct view *view, json_t *root)
{
    struct mount mount = {
        .path = "/",
        .source = config_text(root, "path"),
        .flags = config_flag(root, "readonly") ? READ_ONLY : 0,
    };

    if (!mount.source)
        return complain(-EINVAL, "config.json has no root.path");
    int error = add_bind(view, &mount);
    if (!error && !view->entries[0].is_directory)
        return complain_errno(-ENOTDIR, "root.path %s", mount.source);
    return error;
}

static bool is_mount_point(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->count; i++)
        if (strcmp(view->entries[i].path, path) == 0)
            return true;
    return false;
}

/* Outside its processes' directories, the sandbox's /proc and /sys take no writes. */
static int protect_path(const struct view *view, const char *path, struct text *attributes)
{
    if (is_mount_point(view, path))
        describe(&(struct mount){.path = path, .flags = READ_ONLY}, attributes);
    else if (strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/sys/", 5) != 0)
        return complain(-ENOTSUP, "cannot honour the read-only path %s, which is no mount", path);
    return 0;
}

int mounts_read(json_t *config, struct view *view, struct text *attributes)
{
    json_t *linux_part = json_object_get(config, "linux");
    struct words masked = config_words(linux_part, "maskedPaths");
    struct words protected = config_words(linux_part, "readonlyPaths");
    int error = add_root(view, json_object_get(config, "root"));

    if (word_among(json_string_value(json_object_get(linux_part, "rootfsPropagation")), "private",
                   "rprivate", "slave", "rslave"))
        config_accept(linux_part, "rootfsPropagation");
    config_for_each(mount, config, "mounts")
        error = error ?: add_mount(view, mount, attributes);
    for (size_t i = 0; !error && i < protected.count; i++)
        error = protect_path(view, path_clean("/", protected.items[i]), attributes);
    for (size_t i = 0; i < masked.count; i++)
        fields_add(attributes, "mask", path_clean("/", masked.items[i]));
    return error;
}
