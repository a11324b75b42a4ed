/* The inodes and open files behind the tables in entry.h. */
#include "sentry/proc/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/heap.h"
#include "sentry/proc/entry.h"
#include "sentry/task/capability.h"
#include "sentry/task/machine.h"
#include "vfs/tree/tree.h"

#define STORED_BYTES_MAX 255
#define DOT_ENTRIES      2

struct proc_inode {
    struct inode inode;
    const struct proc_entry *entry;
    struct proc_place place;
};

/* Content is made once for each pass from the start, so a reader never sees a torn record. */
struct proc_open_file {
    struct file file;
    struct text snapshot; /* a file's text, or a directory's `struct child`ren */
    bool filled;
};

struct child {
    const struct proc_entry *entry;
    int number; /* if the entry has a family */
};

static const struct inode_ops plain_ops, jump_ops;

static struct proc_inode *proc_inode_of(const struct inode *inode)
{
    return container_of(inode, struct proc_inode, inode);
}

static struct proc_open_file *open_file_of(const struct file *file)
{
    return container_of(file, struct proc_open_file, file);
}

static int view_of(const struct proc_inode *node, struct proc_view *view)
{
    struct proc_place place = node->place;
    *view = (struct proc_view){.place = place};
    if (!place.pid)
        return 0;
    view->process = process_find_or_init(place.pid);
    if (!view->process)
        return -ESRCH;
    view->task = task_find(place.tid ? place.tid : place.pid);
    if (view->task)
        return view->task->process == view->process ? 0 : -ESRCH;
    if (place.tid && place.tid != place.pid)
        return -ESRCH;
    view->task = process_any_task(view->process);
    return 0;
}

/* As view_of, for a name: what has gone is not found, and what is private is checked. */
static int checked_view(const struct proc_inode *node, struct proc_view *view)
{
    if (view_of(node, view))
        return -ENOENT;
    return node->entry->private && !process_inspectable(view->process) ? -EACCES : 0;
}

int proc_file_view(const struct file *file, struct proc_view *view)
{
    return view_of(proc_inode_of(file_inode(file)), view);
}

static ino_t inode_number(const struct proc_entry *entry, const struct proc_place *place)
{
    return (hash_bytes(place, sizeof *place, (uintptr_t)entry) >> 16) + 2;
}

static void refresh(struct inode *inode)
{
    struct proc_view view;
    inode->uid = inode->gid = 0;
    if (view_of(proc_inode_of(inode), &view) || !view.process)
        return;
    bool own = caller && view.process == current_task()->process;
    if (own || !view.process->undumpable || inode->mode == (S_IFDIR | 0555)) {
        inode->uid = view.process->cred->euid;
        inode->gid = view.process->cred->egid;
    }
    if (proc_inode_of(inode)->entry->permissions)
        inode->mode = (inode->mode & S_IFMT) | proc_inode_of(inode)->entry->permissions(&view);
    /* Programs count a process's threads by the links of its task directory. */
    if (strcmp(proc_inode_of(inode)->entry->name, "task") == 0)
        inode->nlink = DOT_ENTRIES + MAX(view.process->task_count, 1);
}

static int inode_new(struct filesystem *fs, const struct proc_entry *entry, struct proc_place place,
                     struct inode **out)
{
    struct proc_inode *node = heap_new(struct proc_inode);
    if (!node)
        return -ENOMEM;
    inode_init(&node->inode, entry->jump ? &jump_ops : &plain_ops, fs, entry->mode);
    node->entry = entry;
    node->place = place;
    node->inode.ino = inode_number(entry, &place);
    refresh(&node->inode);
    *out = &node->inode;
    return 0;
}

/* The entry after `entry` (NULL to begin) in a directory's table, and any that this continues in.
 */
static const struct proc_entry *next_child(const struct proc_entry *directory,
                                           const struct proc_entry *entry)
{
    entry = entry ? entry + 1 : directory->children;
    return entry->mode ? entry : entry->children;
}

/* The number of the family's member that `name` would be, or -1. */
static int member_number(const struct proc_entry *entry, const char *name)
{
    if (entry->family->name) {
        for (int number = 0; entry->family->name(number); number++) {
            if (strcmp(entry->family->name(number), name) == 0)
                return number;
        }
        return -1;
    }
    size_t prefix = strlen(entry->name);
    if (strncmp(name, entry->name, prefix) != 0)
        return -1;
    const char *digits = name + prefix;
    size_t len = strspn(digits, "0123456789");
    if (!len || digits[len] || len > 9 || (digits[0] == '0' && len > 1))
        return -1;
    return (int)strtol(digits, NULL, 10);
}

static int lookup(struct dentry *dir, const char *name, bool to_change, struct dentry **out)
{
    const struct proc_inode *node = proc_inode_of(dentry_inode(dir));
    struct proc_view view;
    struct inode *inode;
    if (view_of(node, &view))
        return -ENOENT;
    if (caller && !caller->ids->pid) /* boot, or a live sandbox's client: it has no current_task */
        return -ENOENT;

    for (const struct proc_entry *entry = NULL; (entry = next_child(node->entry, entry));) {
        struct proc_place place = node->place;
        int number = entry->family ? member_number(entry, name) : -1;
        if (entry->family ? number >= 0 && entry->family->select(&view, number, &place)
                          : strcmp(entry->name, name) == 0)
            return inode_new(node->inode.fs, entry, place, &inode)
                       ?: dentry_splice(dir, name, inode, out);
    }
    return -ENOENT;
}

static int render(const struct proc_entry *entry, const struct proc_view *view, struct text *out)
{
    int error = 0;
    if (entry->text)
        text_append(out, entry->text, strlen(entry->text));
    else if (entry->show_global)
        entry->show_global(out);
    else if (entry->show)
        entry->show(view, out);
    else
        error = entry->try_show(view, out);
    return call_check_answers() ?: !error && out->failed ? -ENOMEM : error;
}

struct proc_listing {
    struct text *children;
    const struct proc_entry *entry;
};

void proc_add_member(struct proc_listing *listing, int number)
{
    text_append(listing->children, &(struct child){listing->entry, number}, sizeof(struct child));
}

static int gather_children(const struct proc_entry *directory, const struct proc_view *view,
                           struct text *out)
{
    for (struct proc_listing listing = {.children = out};
         (listing.entry = next_child(directory, listing.entry));) {
        const struct proc_family *family = listing.entry->family;
        if (!family)
            proc_add_member(&listing, 0);
        else if (family->members)
            family->members(view, &listing);
        else
            for (int i = 0; family->select(view, i, &(struct proc_place){0}); i++)
                proc_add_member(&listing, i);
    }
    return out->failed ? -ENOMEM : 0;
}

static int take_snapshot(struct proc_open_file *open, const struct proc_view *view, off_t pos)
{
    if (open->filled && pos != 0)
        return 0;
    const struct proc_entry *entry = proc_inode_of(file_inode(&open->file))->entry;
    text_release(&open->snapshot);
    int error = (S_ISDIR(entry->mode) ? gather_children : render)(entry, view, &open->snapshot);
    open->filled = !error;
    return error;
}

static long read_text(struct file *file, struct io *to, off_t *pos)
{
    struct proc_open_file *open = open_file_of(file);
    struct proc_view view;
    int error = proc_file_view(file, &view) ?: take_snapshot(open, &view, *pos);
    if (error || (uint64_t)*pos >= open->snapshot.len)
        return error;
    long count = io_put(to, open->snapshot.data + *pos, open->snapshot.len - *pos);
    *pos += MAX(count, 0);
    return count;
}

static long write_text(struct file *file, struct io *from, off_t *pos)
{
    char text[STORED_BYTES_MAX + 1] = {0};
    long total = (long)from->left, count = io_get(from, text, STORED_BYTES_MAX);
    if (count < 0)
        return count;
    struct proc_view view;
    int error =
        proc_file_view(file, &view) ?: proc_inode_of(file_inode(file))->entry->store(&view, text);
    return error ? error : total;
}

/* False if the sink is full. A member that has gone since the snapshot is left out. */
static bool emit_child(struct dir_sink *sink, const struct proc_view *view, struct child child,
                       off_t next)
{
    const struct proc_entry *entry = child.entry;
    struct proc_place place = view->place;
    char numbered[NAME_MAX + 1];
    const char *name = entry->name;
    if (entry->family) {
        if (!entry->family->select(view, child.number, &place))
            return true;
        snprintf(numbered, sizeof numbered, "%s%d", entry->name, child.number);
        name = entry->family->name ? entry->family->name(child.number) : numbered;
    }
    return sink->emit(sink, name, strlen(name), inode_number(entry, &place), IFTODT(entry->mode),
                      next);
}

static int list(struct file *file, struct dir_sink *sink, off_t *pos)
{
    struct proc_open_file *open = open_file_of(file);
    struct proc_view view;
    int error = proc_file_view(file, &view) ? -ENOENT : take_snapshot(open, &view, *pos);
    if (error)
        return error;

    for (; *pos < DOT_ENTRIES; ++*pos) {
        if (!sink->emit(sink, "..", *pos + 1, file_inode(file)->ino, DT_DIR, *pos + 1))
            return 0;
    }
    const struct child *children = (const void *)open->snapshot.data;
    while ((uint64_t)*pos - DOT_ENTRIES < open->snapshot.len / sizeof *children &&
           emit_child(sink, &view, children[*pos - DOT_ENTRIES], *pos + 1))
        ++*pos;
    return 0;
}

void proc_file_release(struct file *file)
{
    text_release(&open_file_of(file)->snapshot);
}

static const struct file_ops text_ops = {
    .read = read_text,
    .write = write_text,
    .seek = seek_by_size,
    .release = proc_file_release,
};

static const struct file_ops directory_ops = {
    .seek = seek_by_size,
    .list = list,
    .release = proc_file_release,
};

int proc_directory_process(const struct file *file, struct process **out)
{
    if (!file || file->ops != &directory_ops ||
        proc_inode_of(file_inode(file))->entry->family != &proc_processes)
        return -EBADF;
    *out = process_find(proc_inode_of(file_inode(file))->place.pid);
    return *out ? 0 : -ESRCH;
}

static int open_entry(struct dentry *dentry, int flags, struct file **out)
{
    const struct proc_inode *node = proc_inode_of(dentry_inode(dentry));
    const struct proc_entry *entry = node->entry;
    struct proc_view view;
    int error = checked_view(node, &view);
    if (error)
        return error;
    if ((flags & O_ACCMODE) != O_RDONLY && !(entry->mode & S_IWUSR))
        return -EACCES; /* even for root */

    const struct file_ops *ops = S_ISDIR(entry->mode) ? &directory_ops : &text_ops;
    return file_new(sizeof(struct proc_open_file), entry->file_ops ?: ops, dentry, flags, out);
}

static int jump(struct inode *link, struct path *out)
{
    struct proc_view view;
    int error = checked_view(proc_inode_of(link), &view);
    struct path found = error ? (struct path){0} : proc_inode_of(link)->entry->jump(&view);

    if (!found.dentry)
        return error ?: -ENOENT;
    *out = path_get(found);
    return 0;
}

void proc_append_path(struct text *out, struct path found, const char *escaped)
{
    char path[PATH_MAX];
    if (path_text(found, path, sizeof path) < 0)
        return;
    for (const char *rest = path; *rest;) {
        size_t plain = strcspn(rest, escaped);
        text_append(out, rest, plain);
        rest += plain;
        if (*rest)
            text_printf(out, "\\%03o", (unsigned char)*rest++);
    }
}

static long read_link(struct inode *link, char *buffer, size_t size)
{
    const struct proc_inode *node = proc_inode_of(link);
    AUTO_TEXT struct text target = {0};
    AUTO_PATH struct path found = {0};
    struct proc_view view;
    int error = checked_view(node, &view)
                    ?: node->entry->jump ? jump(link, &found)
                                         : render(node->entry, &view, &target);

    if (found.dentry)
        proc_append_path(&target, found, "");
    if (error || target.failed || !target.len)
        return error ?: target.failed ? -ENOMEM : -ENAMETOOLONG;
    memcpy(buffer, target.data, MIN(size, target.len));
    return (long)MIN(size, target.len);
}

static const struct inode_ops plain_ops = {
    .lookup = lookup,
    .open = open_entry,
    .readlink = read_link,
    .refresh = refresh,
};

static const struct inode_ops jump_ops = {
    .readlink = read_link,
    .jump = jump,
    .refresh = refresh,
};

static int mount_tree(struct filesystem *fs, const struct proc_entry *root)
{
    struct inode *inode;
    fs->synthetic = true;
    int error = inode_new(fs, root, (struct proc_place){0}, &inode);
    if (error)
        return error;
    inode->ino = 1;
    return mount_inode(root->name, inode);
}

int proc_mount(void)
{
    static const struct proc_entry proc = PROC_DIR("/proc", proc_root);
    static const struct proc_entry sys = PROC_DIR("/sys", sys_root);
    static struct filesystem proc_fs = {.type = "proc", .magic = PROC_SUPER_MAGIC};
    static struct filesystem sys_fs = {.type = "sysfs", .magic = SYSFS_MAGIC};

    return mount_tree(&proc_fs, &proc) ?: mount_tree(&sys_fs, &sys) ?: mount_make_read_only(sys.name);
}
