/* A process's mappings, and the sandbox's mounts. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "sentry/mm/host_maps.h"
#include "sentry/proc/entry.h"
#include "vfs/core/mount.h"

#define NAME_COLUMN 73

static void append_mapping(const struct mapping *mapping, struct text *out)
{
    struct stat file = {0};
    if (mapping->file)
        inode_stat(dentry_inode(mapping->file), &file);
    size_t line_start = out->len;
    text_printf(out, "%08lx-%08lx %s %08lx %02x:%02x %lu ", mapping->start, mapping->end,
                mapping->permissions, mapping->offset, major(file.st_dev), minor(file.st_dev),
                file.st_ino);
    if (mapping->file || *mapping->label)
        text_printf(out, "%*s%s", MAX(NAME_COLUMN - (int)(out->len - line_start), 0), "",
                    mapping->label);
    if (mapping->file)
        proc_append_path(out, mapping->file, "\n");
    text_append(out, "\n", 1);
}

/* A process that has ended has no mappings, which is no error. */
static int open_maps(struct host_maps *maps, const struct proc_view *view, bool detailed)
{
    int error = host_maps_open(maps, view->process, detailed);
    return error == -ESRCH ? 0 : error;
}

static int show_mappings(const struct proc_view *view, bool detailed, struct text *out)
{
    AUTO_MAPS struct host_maps maps = {0};
    int error = open_maps(&maps, view, detailed);
    for (struct mapping mapping; !error && host_maps_next(&maps, &mapping);) {
        append_mapping(&mapping, out);
        text_append(out, mapping.details, mapping.details_len);
    }
    return error;
}

int proc_show_maps(const struct proc_view *view, struct text *out)
{
    return show_mappings(view, false, out);
}

int proc_show_smaps(const struct proc_view *view, struct text *out)
{
    return show_mappings(view, true, out);
}

int proc_show_smaps_rollup(const struct proc_view *view, struct text *out)
{
    static const char *const fields[] = {
        "\nRss:",           "\nPss:",           "\nShared_Clean:", "\nShared_Dirty:",
        "\nPrivate_Clean:", "\nPrivate_Dirty:", "\nReferenced:",   "\nAnonymous:",
        "\nAnonHugePages:", "\nSwap:",          "\nSwapPss:",      "\nLocked:",
    };
    uint64_t sums[ARRAY_SIZE(fields)] = {0};
    struct mapping all = {.start = UINT64_MAX, .permissions = "---p", .label = "[rollup]"};
    AUTO_MAPS struct host_maps maps = {0};
    int error = open_maps(&maps, view, true);
    for (struct mapping mapping; !error && host_maps_next(&maps, &mapping);) {
        all.start = MIN(all.start, mapping.start);
        all.end = mapping.end <= INT64_MAX ? mapping.end : all.end;
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
            size_t len = strlen(fields[i]);
            const char *found = memmem(mapping.details, mapping.details_len, fields[i], len);
            sums[i] += found ? strtoull(found + len, NULL, 10) : 0;
        }
    }
    if (error || !all.end)
        return error ? error : -ESRCH;
    append_mapping(&all, out);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        text_printf(out, "%-16s%8lu kB\n", fields[i] + 1, sums[i]);
    return 0;
}

#define MOUNT_ESCAPES " \t\n\\"

static const char *access_of(const struct mount_info *mount)
{
    return mount->fs->read_only ? "ro" : "rw";
}

static const char *restrictions_of(const struct mount_info *mount)
{
    static const char *const words[] = {"", ",nosuid", ",noexec", ",nosuid,noexec"};
    return words[mount->fs->no_set_id + 2 * mount->fs->no_exec];
}

/* The source of a mount is its type: the host's path is none of the guest's business. */
int proc_show_mounts(const struct proc_view *view, struct text *out)
{
    struct mount_info mount;
    for (size_t i = 0; mount_describe(i, &mount); i++) {
        text_printf(out, "%s ", mount.fs->type);
        proc_append_path(out, mount.root, MOUNT_ESCAPES);
        text_printf(out, " %s %s%s,relatime 0 0\n", mount.fs->type, access_of(&mount),
                    restrictions_of(&mount));
    }
    return 0;
}

int proc_show_mountinfo(const struct proc_view *view, struct text *out)
{
    struct mount_info mount;
    for (size_t i = 0; mount_describe(i, &mount); i++) {
        struct stat root;
        inode_stat(dentry_inode(mount.root), &root);
        text_printf(out, "%d %d %u:%u / ", mount.id, mount.parent_id, major(root.st_dev),
                    minor(root.st_dev));
        proc_append_path(out, mount.root, MOUNT_ESCAPES);
        text_printf(out, " %s%s,relatime - %s %s %s\n", access_of(&mount), restrictions_of(&mount),
                    mount.fs->type, mount.fs->type, access_of(&mount));
    }
    return 0;
}
