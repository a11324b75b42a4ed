#include "cmd/oci/facade.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/resolve.h"

/* Makes what is missing of `path`, as runc does. */
static int open_mount_point(int root, const char *path, bool is_directory)
{
    for (const char *name = path, *end; *name; name = end) {
        end = strchrnul(++name, '/');
        AUTO_CLOSE int parent = open_resolving(root, word_printf("%.*s", (int)(name - path), path),
                                               O_PATH, RESOLVE_AS_ROOT);
        const char *last = word_printf("%.*s", (int)(end - name), name);

        if (*end || is_directory)
            mkdirat(parent, last, 0755);
        else
            mknodat(parent, last, S_IFREG | 0644, 0);
    }
    return open_resolving(root, path, O_PATH, RESOLVE_AS_ROOT);
}

static int clone_share(const struct view_entry *entry)
{
    struct mount_attr attributes = {.attr_set = entry->launch.read_only ? MOUNT_ATTR_RDONLY : 0};
    int tree =
        open_tree(AT_FDCWD, entry->host_path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);

    if (tree >= 0 && entry->path[1] &&
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes))
        return close(tree), -1;
    return tree;
}

/* What is only in the sandbox's memory is an empty mount, where a copy fails rather than is lost.
 */
static int make_blank(void)
{
    AUTO_CLOSE int context = fsopen("tmpfs", FSOPEN_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

/* A read-only mount may have no place for it. The sandbox, which makes its own, does not mind. */
static int attach(int root, const struct view_entry *entry)
{
    bool in_memory =
        !entry->launch.keeping && (entry->launch.kind == ENTRY_MEMORY || !entry->launch.read_only);
    AUTO_CLOSE int point = open_mount_point(root, entry->path, in_memory || entry->is_directory);
    AUTO_CLOSE int tree = point < 0 ? -1 : in_memory ? make_blank() : clone_share(entry);

    if (point < 0)
        return 0;
    if (tree < 0 ||
        move_mount(tree, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH))
        return -errno;
    return 0;
}

static int assemble(const struct view *view)
{
    const struct view_entry *entries = view->entries;
    AUTO_CLOSE int root =
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ? -1 : clone_share(entries);
    int error = 0;

    if (root < 0 || move_mount(root, "", AT_FDCWD, entries->host_path, MOVE_MOUNT_F_EMPTY_PATH))
        return -errno;
    for (size_t i = 1; !error && i < view->count; i++)
        if (entries[i].launch.kind == ENTRY_HOST || entries[i].launch.kind == ENTRY_MEMORY)
            error = attach(root, &entries[i]);
    if (!error && entries->launch.read_only &&
        mount_setattr(root, "", AT_EMPTY_PATH, &(struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY},
                      sizeof(struct mount_attr)))
        return -errno;
    if (!error && (fchdir(root) || syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH)))
        return -errno;
    return error;
}

int facade_raise(const struct view *view)
{
    AUTO_CLOSE int host = open("/", O_PATH | O_CLOEXEC);

    /* An engine with no more privilege than ours cannot join a namespace either. */
    int error = host < 0 || unshare(CLONE_NEWNS) ? -errno : 0;
    if (error == -EPERM)
        return 0;
    if (!error) {
        error = assemble(view);
        if (fchdir(host) || chroot("."))
            _exit(complain_errno(-errno, "cannot return to the host's root") != 0);
    }
    return error ? complain_errno(error, "cannot mount the container's files for its engine") : 0;
}
