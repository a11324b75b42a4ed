/* A process's mappings, and the sandbox's mounts. */
#include <errno.h>
#include <sys/sysmacros.h>

#include "sentry/mm/vma.h"
#include "sentry/proc/entry.h"
#include "vfs/core/mount.h"

#define NAME_COLUMN 73

static void append_mapping(const struct vma *vma, struct text *out)
{
    struct stat file = {0};
    if (vma->file.dentry)
        inode_stat(dentry_inode(vma->file.dentry), &file);
    size_t line_start = out->len;
    text_printf(out, "%08lx-%08lx %c%c%c%c %08lx %02x:%02x %lu ", vma->start, vma->end,
                vma->prot & PROT_READ ? 'r' : '-', vma->prot & PROT_WRITE ? 'w' : '-',
                vma->prot & PROT_EXEC ? 'x' : '-', vma->shared ? 's' : 'p', vma->offset,
                major(file.st_dev), minor(file.st_dev), file.st_ino);
    if (vma->file.dentry || *vma->label)
        text_printf(out, "%*s%s", MAX(NAME_COLUMN - (int)(out->len - line_start), 0), "",
                    vma->label);
    if (vma->file.dentry)
        proc_append_path(out, vma->file, "\n");
    text_append(out, "\n", 1);
}

static int show_mappings(const struct proc_view *view, bool detailed, struct text *out)
{
    VMA_WALK(walk, view->process->mm, EVERY_ADDRESS, .detailed = detailed);
    for (struct vma vma; vma_next(&walk, &vma);) {
        append_mapping(&vma, out);
        text_append(out, vma.details, vma.details_len);
    }
    return walk.error == -ESRCH ? 0 : walk.error; /* a process that has ended has none */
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
    struct vma all = {.start = UINT64_MAX, .label = "[rollup]"};
    VMA_WALK(walk, view->process->mm, EVERY_ADDRESS, .detailed = true);
    for (struct vma vma; vma_next(&walk, &vma);) {
        all.start = MIN(all.start, vma.start);
        all.end = vma.end <= INT64_MAX ? vma.end : all.end;
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            sums[i] += vma_kib(&vma, fields[i]);
    }
    if (!all.end)
        return walk.error ?: -ESRCH;
    append_mapping(&all, out);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        text_printf(out, "%-16s%8lu kB\n", fields[i] + 1, sums[i]);
    return 0;
}

#define MOUNT_ESCAPES " \t\n\\"

static const char *restrictions_of(const struct mount *mount)
{
    static const char *const words[] = {"", ",nosuid", ",noexec", ",nosuid,noexec"};
    return words[mount->no_set_id + 2 * mount->no_exec];
}

/* The source of a mount is its type: the host's path is none of the guest's business. */
void proc_show_mounts(const struct proc_view *view, struct text *out)
{
    list_for_each(mount, &all_mounts, struct mount, link) {
        const char *type = dentry_inode(mount->root)->fs->type;
        const char *access = mount->read_only ? "ro" : "rw";
        text_printf(out, "%s ", type);
        proc_append_path(out, (struct path){mount, mount->root}, MOUNT_ESCAPES);
        text_printf(out, " %s %s%s,relatime 0 0\n", type, access, restrictions_of(mount));
    }
}

void proc_show_mountinfo(const struct proc_view *view, struct text *out)
{
    list_for_each(mount, &all_mounts, struct mount, link) {
        const char *type = dentry_inode(mount->root)->fs->type;
        const char *access = mount->read_only ? "ro" : "rw";
        struct stat root;
        inode_stat(dentry_inode(mount->root), &root);
        text_printf(out, "%d %d %u:%u ", mount->id,
                    mount->point.dentry ? mount->point.mount->id : 0, major(root.st_dev),
                    minor(root.st_dev));
        proc_append_path(out, (struct path){&internal_mount, mount->root}, MOUNT_ESCAPES);
        text_printf(out, " ");
        proc_append_path(out, (struct path){mount, mount->root}, MOUNT_ESCAPES);
        text_printf(out, " %s%s,relatime - %s %s %s\n", access, restrictions_of(mount), type, type,
                    access);
    }
}
