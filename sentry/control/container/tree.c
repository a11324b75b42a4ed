/* What a container's mounts forbid, and its masked paths. */
#include "vfs/tree/tree.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/container/container.h"
#include "vfs/core/path.h"

/* A path that is no mount is part of one of the sandbox's own, as /sys/fs/cgroup is. */
static void restrict_mount(struct fields mount)
{
    AUTO_PATH struct path root = {0};

    if (path_lookup(mount_root(), fields_get(mount, "mount"), 0, &root) ||
        !path_is_mount_root(root))
        return;
    uint64_t bytes = fields_number(mount, "bytes", 0);

    root.mount->no_exec |= fields_number(mount, "noexec", 0) != 0;
    root.mount->no_set_id |= fields_number(mount, "nosuid", 0) != 0;
    root.mount->read_only |= fields_number(mount, "ro", 0) != 0;
    if (bytes)
        tree_limit_size(root.dentry, bytes);
}

/* As runc does: an empty directory over a directory, and /dev/null over anything else. */
static int mask(const char *path)
{
    AUTO_PATH struct path found = {0}, null = {0};

    if (path_lookup(mount_root(), path, 0, &found))
        return 0;
    if (S_ISDIR(path_inode(found)->mode))
        return mount_memory(path, 0755, 0) ?: mount_make_read_only(path);
    return path_lookup(mount_root(), "/dev/null", 0, &null) ?: mount_bind(path, null.dentry);
}

void container_restrict_tree(struct fields attributes)
{
    fields_for_each(path, attributes, "mask")
        boot_check(mask(path), "mask ", path);
    for (struct fields mount; fields_take_record(&attributes, "mount", &mount);)
        restrict_mount(mount);
}
