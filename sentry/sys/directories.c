/* The calls that list directories, and those on the caller's own: its root and where it works. */
#include <dirent.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sentry/sys/path_arg.h"

/* Both layouts begin so. getdents64 puts the type before the name, and getdents in the last byte.
 */
struct record_header {
    uint64_t ino;
    int64_t next;
    uint16_t size;
} __attribute__((packed));

struct records {
    struct dir_sink sink;
    bool type_first;
    bool refused; /* an entry did not fit */
    size_t len, size;
};

/* A call returns no more than this, however much room it is given. */
static char listed[64 * KIB];

static bool add_record(struct dir_sink *sink, const char *name, size_t len, ino_t ino,
                       unsigned type, off_t next)
{
    struct records *records = container_of(sink, struct records, sink);
    struct record_header header = {ino, next, align_up(sizeof header + len + 2, sizeof(long))};
    char *record = listed + records->len;

    records->refused = header.size > records->size - records->len;
    if (records->refused)
        return false;
    memset(record, 0, header.size);
    memcpy(record, &header, sizeof header);
    memcpy(record + sizeof header + records->type_first, name, len);
    record[records->type_first ? sizeof header : header.size - 1u] = (char)type;
    records->len += header.size;
    return true;
}

long sys_getdents64(struct task *t, const union arg *a)
{
    struct file *file = fd_lookup(t->caller.fds, a[0].i);

    if (!file)
        return -EBADF;
    if (!file->ops->list)
        return -ENOTDIR;

    struct records records = {
        .sink.emit = add_record,
        .type_first = t->nr == SYS_getdents64,
        .size = MIN(a[2].u, sizeof listed),
    };
    off_t pos = file_pos(file);
    int error = file->ops->list(file, &records.sink, &pos);

    if (error)
        return error;
    if (!records.len && records.refused)
        return -EINVAL;
    if (copy_out(a[1].ptr, listed, records.len) < 0)
        return -EFAULT;
    file_set_pos(file, pos);
    return (long)records.len;
}

/* Makes `dir` the caller's root, for chroot, and otherwise its working directory. */
static long enter(struct task *t, struct path dir)
{
    struct inode *inode = path_inode(dir);
    int error = S_ISDIR(inode->mode) ? inode_permission(inode, X_OK) : -ENOTDIR;

    if (error)
        return error;
    if (t->nr == SYS_chroot && !cred_capable(caller->cred, CAP_SYS_CHROOT))
        return -EPERM;
    fs_context_set(t->nr == SYS_chroot ? &caller->fs->root : &caller->fs->cwd, dir);
    memo_update_views(caller->fs);
    return 0;
}

long sys_chdir(struct task *t, const union arg *a)
{
    AUTO_PATH struct path dir = {0};
    return path_arg_lookup(t, AT_FDCWD, a[0].ptr, 0, &dir) ?: enter(t, dir);
}

long sys_fchdir(struct task *t, const union arg *a)
{
    const struct file *file = fd_lookup_any(t->caller.fds, a[0].i);

    return file ? enter(t, file_path(file)) : -EBADF;
}

long sys_getcwd(struct task *t, const union arg *a)
{
    const struct fs_context *fs = t->caller.fs;
    char path[PATH_MAX];

    if (dentry_is_deleted(fs->cwd.dentry))
        return -ENOENT;

    char *end = stpcpy(path, path_is_within(fs->cwd, fs->root) ? "" : "(unreachable)");
    long len = path_text(fs->cwd, end, path + sizeof path - end);

    if (len < 0)
        return len;

    long size = end - path + len + 1;

    if ((size_t)size > a[1].ul)
        return -ERANGE;
    return copy_out(a[0].ptr, path, size) < 0 ? -EFAULT : size;
}

long sys_umask(struct task *t, const union arg *a)
{
    mode_t old = t->caller.fs->umask;

    t->caller.fs->umask = a[0].u & ACCESSPERMS;
    return old;
}
