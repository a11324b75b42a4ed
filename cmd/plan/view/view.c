/* The part of the view that the user asks for: --rootfs, --workspace, --home, -v, --tmpfs and -w.
 */
#include "cmd/plan/view/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/descriptor.h"
#include "base/host/file_identity.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/host/resolve.h"
#include "cmd/homes/store.h"
#include "cmd/options/options.h"
#include "cmd/plan/view/images.h"
#include "cmd/plan/view/sudo.h"
#include "cmd/plan/view/worktree.h"

struct view_entry *view_add(struct view *view, enum entry_kind kind, const char *path)
{
    view->entries = array_grow(view->entries, view->count, sizeof *view->entries);
    view->entries[view->count] = (struct view_entry){.launch.kind = kind, .path = path, .text = ""};
    return &view->entries[view->count++];
}

static struct view_entry *newest(struct view *view)
{
    return &view->entries[view->count - 1];
}

const char *view_host_path(const struct view *view, const char *path,
                           const struct view_entry **share)
{
    for (size_t i = view->count; i-- > 0;) {
        const struct view_entry *entry = &view->entries[i];
        const char *top = entry->path[1] ? entry->path : "";

        if (!path_is_within(path, top))
            continue;
        *share = entry;
        if (entry->launch.is_home) /* what a guest has put there is nothing of the host's */
            break;
        if (entry->launch.kind == ENTRY_HOST)
            return word_printf("%s%s", entry->host_path, path + strlen(top));
        if (entry->launch.kind == ENTRY_MEMORY)
            break;
    }
    return NULL;
}

bool view_shows(const struct view *view, const char *path)
{
    const struct view_entry *share;

    return strcmp(view_host_path(view, path, &share) ?: "", path) == 0;
}

const struct view_entry *view_users_share(const struct view *view, const char *path)
{
    const struct view_entry *innermost = NULL;

    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count;
         entry++)
        if (entry->launch.guarded && path_is_within(path, entry->host_path) &&
            (!innermost || path_is_within(entry->host_path, innermost->host_path)))
            innermost = entry;
    return innermost;
}

int view_share(struct view *view, const char *host_path, const char *path)
{
    const char *real = realpath(host_path, NULL);

    return real ? view_share_real(view, real, path) : -errno;
}

int view_share_real(struct view *view, const char *real, const char *path)
{
    struct stat st;

    if (stat(real, &st))
        return -errno;
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return -ENOTSUP;
    int fd = open_resolving(AT_FDCWD, real, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_NO_SYMLINKS);
    if (fd < 0)
        return fd;
    if (is_kernel_file(fd)) {
        close(fd);
        return -ENOTSUP;
    }

    struct view_entry *entry = view_add(view, ENTRY_HOST, path ?: real);
    entry->launch.fd = fd;
    entry->host_path = real;
    entry->is_directory = S_ISDIR(st.st_mode);
    return 0;
}

/* The caller's files in the share will seem to belong to `uid` and `gid`. */
static int share_for(struct view *view, const char *option, const char *host_path, const char *path,
                     uid_t uid, gid_t gid)
{
    int error = view_share(view, host_path, path);
    if (error == -ENOTSUP)
        return complain(error, "%s %s: only ordinary files and directories can be shared", option,
                        host_path);
    if (error)
        return complain_errno(error, "%s %s", option, host_path);

    struct launch_entry *entry = &newest(view)->launch;
    entry->host_uid = geteuid();
    entry->host_gid = getegid();
    entry->uid = uid;
    entry->gid = gid;
    return 0;
}

static void guard(struct view_entry *entry, enum share_role role, enum keeping keeping)
{
    entry->role = role;
    entry->text = entry->host_path;
    entry->launch.keeping = keeping;
    entry->launch.guarded = true;
}

static bool wants_changes(const struct options *options)
{
    return options->diff || options->commit || options->review || options->save_changes;
}

/* The system directories become part of the root, so that one set has the changes to them all. */
static void track_root(struct view *view)
{
    view->entries[0].role = ROLE_ROOT;
    view->entries[0].launch.keeping = KEEP_AT_END;
    for (size_t i = 1; i < view->count; i++)
        view->entries[i].launch.graft = view->entries[i].launch.kind == ENTRY_HOST;
}

static int add_root(struct view *view, const struct options *options, const struct user *user)
{
    if (!options->rootfs) {
        view_add(view, ENTRY_MEMORY, "/")->launch.mode = 0755;
        if (!options->image)
            view_add_system(view, user, options->read_only);
        if (!options->image && options->sudo)
            view_add_packages(view, user, options);
    } else {
        /* Whoever unpacked a root owns all of it, and stands for root if -u names another. */
        int error = share_for(view, "--rootfs", options->rootfs, "/", options->user ? 0 : user->uid,
                              options->user ? 0 : user->gid);
        if (error)
            return error;
        if (!newest(view)->is_directory)
            return complain_errno(-ENOTDIR, "--rootfs %s", options->rootfs);
        newest(view)->launch.system = true;
        newest(view)->text = newest(view)->host_path;
    }
    view->entries[0].launch.read_only = options->read_only;
    images_cover_root(view);
    if (wants_changes(options) && !options->workspace)
        track_root(view);
    view_add(view, ENTRY_DIRECTORY, "/tmp")->launch.mode = 01777;
    return options->sudo ? view_add_sudo(view) : 0;
}

static int add_workspace(struct view *view, const struct options *options, const struct user *user)
{
    const char *directory = options->workspace;
    int error = share_for(view, "--workspace", directory, NULL, user->uid, user->gid);
    if (error)
        return error;
    if (!newest(view)->is_directory)
        return complain(-ENOTDIR, "--workspace %s is not a directory; -v shares a file", directory);
    if (options->workspace_through && (wants_changes(options) || options->review))
        return complain(-EINVAL,
                        "--workspace DIR:through writes changes as they are made, which leaves "
                        "none for --commit, --diff, --review or --save-changes");
    guard(newest(view), ROLE_WORKSPACE,
          options->workspace_through ? KEEP_IN_STEP
          : wants_changes(options)   ? KEEP_AT_END
                                     : KEEP_ON_REQUEST);
    view->workdir = newest(view)->path;
    return 0;
}

static int add_home(struct view *view, const char *name, const struct user *user)
{
    struct home home;
    int error = home_open(name, &home)
                    ?: share_for(view, "--home", home.files, path_clean("/", user->home), user->uid,
                                 user->gid);
    if (error)
        return error;
    newest(view)->launch.keeping = KEEP_IN_STEP;
    newest(view)->launch.is_home = true;
    newest(view)->turn = home.turn;
    return 0;
}

/* git cannot work in a linked worktree without its repository. A volume that holds that will do. */
static int add_repository(struct view *view, size_t workspace, const struct user *user)
{
    const char *directory = git_common_directory(view->entries[workspace].host_path);
    enum keeping keeping = view->entries[workspace].launch.keeping;

    for (size_t i = workspace; directory && i < view->count; i++)
        if (path_is_within(directory, view->entries[i].path))
            return 0;
    int error =
        directory ? share_for(view, "the repository", directory, NULL, user->uid, user->gid) : 0;
    if (directory && !error)
        guard(newest(view), ROLE_REPOSITORY, keeping);
    return error;
}

/* An agent heeds system settings only if they are root's alone, whoever installed cordon. */
static bool add_presets_settings(struct view *view, const char *host, const char *guest)
{
    const char *name = strstr(host, "/agents/settings/");
    AUTO_CLOSE int fd = name ? helper_open(name + 1) : -1;
    const char *path = word_printf("/proc/self/fd/%d", fd);
    char own[PATH_MAX], given[PATH_MAX], text[PROC_TEXT_BYTES];

    if (fd < 0 || !realpath(path, own) || !realpath(host, given) || strcmp(own, given) != 0 ||
        !proc_read(text, "%s", own))
        return false;
    view_add(view, ENTRY_TEXT, guest)->text = word_printf("%s", text);
    return true;
}

/* HOST[:GUEST][:MODE] */
static int add_volume(struct view *view, const char *spec, const struct user *user)
{
    static const char *const modes[] = {[KEEP_NOTHING] = "ro",
                                        [KEEP_ON_REQUEST] = "cow",
                                        [KEEP_AT_END] = "rw",
                                        [KEEP_IN_STEP] = "through"};
    char *rest = word_printf("%s", spec);
    const char *host = strsep(&rest, ":");
    const char *guest = rest && rest[0] == '/' ? strsep(&rest, ":") : NULL;
    const char *mode = rest;
    enum keeping keeping = mode ? KEEP_NOTHING : KEEP_IF_SMALL;

    while (mode && strcmp(mode, modes[keeping]) != 0)
        if (++keeping == ARRAY_SIZE(modes))
            return complain(-EINVAL,
                            "--volume %s: '%s' is not an absolute path, ro, cow, rw or through",
                            spec, mode);
    if (guest || host[0] == '/')
        guest = path_clean("/", guest ?: host);
    if (guest && keeping == KEEP_NOTHING && add_presets_settings(view, host, guest))
        return 0;

    int error = share_for(view, "--volume", host, guest, user->uid, user->gid);
    if (error)
        return error;
    guard(newest(view), ROLE_VOLUME, keeping);
    newest(view)->launch.read_only = keeping == KEEP_NOTHING;
    return 0;
}

static bool apply_tmpfs_option(struct launch_entry *entry, const char *option)
{
    entry->read_only |= word_among(option, "ro");
    /* The others are true of every mount in a sandbox. */
    return word_among(option, "ro", "rw", "exec", "nosuid", "nodev", "") ||
           parse_tmpfs_option(option, &entry->size, &entry->mode);
}

/* PATH[:OPTION,...] */
static int add_tmpfs(struct view *view, const char *spec)
{
    char *rest = word_printf("%s", spec);
    const char *path = strsep(&rest, ":");

    if (path[0] != '/')
        return complain(-EINVAL, "--tmpfs %s: the path must be absolute", spec);
    struct launch_entry *entry = &view_add(view, ENTRY_MEMORY, path_clean("/", path))->launch;
    entry->mode = 01777;
    for (const char *option; (option = strsep(&rest, ","));)
        if (!apply_tmpfs_option(entry, option))
            return complain(-EINVAL, "--tmpfs %s: '%s' is not size=SIZE, mode=OCTAL or ro", spec,
                            option);
    return 0;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct view_entry *)a)->path, ((const struct view_entry *)b)->path);
}

static int add_mounts(struct view *view, const struct options *options, const struct user *user)
{
    size_t first = view->count;
    int error = options->workspace ? add_workspace(view, options, user) : 0;

    for (size_t i = 0; !error && i < options->volumes.count; i++)
        error = add_volume(view, options->volumes.items[i], user);
    for (size_t i = 0; !error && i < options->tmpfs.count; i++)
        error = add_tmpfs(view, options->tmpfs.items[i]);
    if (error || (options->workspace && (error = add_repository(view, first, user))) ||
        (options->home && (error = add_home(view, options->home, user))))
        return error;

    /* A parent sorts before whatever is mounted inside it. */
    qsort(view->entries + first, view->count - first, sizeof *view->entries, compare_paths);
    for (size_t i = first; i < view->count; i++) {
        const char *path = view->entries[i].path;
        if (!path[1])
            return complain(-EINVAL, "nothing can be mounted at /; --rootfs replaces the root");
        if (i > first && strcmp(path, view->entries[i - 1].path) == 0)
            return complain(-EINVAL, "two things are mounted at %s%s", path,
                            options->home && !strcmp(path, user->home) ? ": one is --home" : "");
    }
    return 0;
}

void view_add_own_directory(struct view *view, const char *path, const struct user *user)
{
    struct launch_entry *entry = &view_add(view, ENTRY_DIRECTORY, path)->launch;

    entry->mode = 0755;
    entry->uid = user->uid;
    entry->gid = user->gid;
}

static const char *unshared_caller_directory(const struct view *view)
{
    const char *directory = getcwd(NULL, 0);
    const struct view_entry *share;

    if (!directory || !directory[1] || view_host_path(view, directory, &share))
        return "";
    for (size_t i = 0; i < view->count; i++)
        if (view->entries[i].host_path && strcmp(view->entries[i].host_path, directory) == 0)
            return "";
    return directory;
}

int view_build(struct view *view, const struct options *options, const struct user *user)
{
    bool own_root = options->rootfs || options->image;

    *view = (struct view){.workdir = own_root ? "/" : user->home};
    if ((options->commit || options->review) && !options->workspace)
        return complain(-EINVAL, "--%s needs --workspace; a volume is written back with :rw",
                        options->commit ? "commit" : "review");
    int error = add_root(view, options, user);
    if (error)
        return error;
    if (!own_root)
        view_add_own_directory(view, user->home, user);
    if ((error = add_mounts(view, options, user)))
        return error;

    if (options->workdir)
        view->workdir = path_clean(view->workdir, options->workdir);
    view_add_own_directory(view, view->workdir, user); /* a mount may have covered it */
    view->caller_directory = options->workspace ? "" : unshared_caller_directory(view);
    images_add_packs(view);
    return 0;
}
