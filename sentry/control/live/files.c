/* A client's work on the sandbox's files. None of it may wait for a guest. */
#include <errno.h>
#include <string.h>

#include "base/heap.h"
#include "sentry/control/live/operation.h"
#include "sentry/control/live/pump.h"
#include "vfs/core/attributes.h"
#include "vfs/core/path.h"

static const char *path_of(const struct live_op *op)
{
    return op_text(op, "path") ?: "";
}

static void describe(struct text *reply, const char *name, struct path found)
{
    struct inode *inode = path_inode(found);
    struct stat st;
    char target[PATH_MAX];

    inode_stat(inode, &st);
    fields_add(reply, "name", name);
    fields_add_number(reply, "mode", st.st_mode);
    fields_add_number(reply, "size", st.st_size);
    fields_add_number(reply, "uid", st.st_uid);
    fields_add_number(reply, "gid", st.st_gid);
    fields_add_number(reply, "mtime_ns", st.st_mtim.tv_sec < 0 ? 0 : timespec_to_nanos(st.st_mtim));
    long len = S_ISLNK(st.st_mode) ? inode->ops->readlink(inode, target, sizeof target - 1) : -1;
    if (len >= 0) {
        target[len] = '\0';
        fields_add(reply, "target", target);
    }
}

/* Names it by its whole path, which the client could not work out. */
static void describe_whole(struct live_op *op, struct path found)
{
    char path[PATH_MAX];
    describe(&op->reply, path_text(found, path, sizeof path) < 0 ? path_of(op) : path, found);
}

int op_stat(struct live_op *op)
{
    AUTO_PATH struct path found = {0};
    unsigned flags = op_number(op, "follow", 0) ? 0 : PATH_NOFOLLOW;
    int error = path_lookup(FROM_CWD, path_of(op), flags, &found);

    if (!error)
        describe_whole(op, found);
    return error;
}

struct names {
    struct dir_sink sink;
    struct text all;
};

static bool add_name(struct dir_sink *sink, const char *name, size_t len, ino_t ino, unsigned type,
                     off_t next)
{
    struct text *all = &container_of(sink, struct names, sink)->all;

    if (len > 2 || strncmp(name, "..", len) != 0) {
        text_append(all, name, len);
        text_append(all, "", 1);
    }
    return !all->failed;
}

int op_list(struct live_op *op)
{
    AUTO_FILE struct file *directory = NULL;
    struct names names = {.sink.emit = add_name};
    off_t position = 0;
    int error = path_open(FROM_CWD, path_of(op), O_RDONLY | O_DIRECTORY, 0, &directory);

    error = error ?: directory->ops->list(directory, &names.sink, &position);
    AUTO_TEXT struct text all = names.all;
    for (size_t at = 0; !error && !all.failed && at < all.len; at += strlen(all.data + at) + 1) {
        AUTO_PATH struct path child = {0};
        error = path_lookup(file_path(directory), all.data + at, PATH_NOFOLLOW, &child);
        if (!error)
            describe(&op->reply, all.data + at, child);
        else if (error == -ENOENT)
            error = 0;
    }
    return all.failed ? -ENOMEM : error;
}

/* With `parents`, makes each directory that leads to the path. What fails here fails again later.
 */
static int make_parents(const struct live_op *op)
{
    if (!op_number(op, "parents", 0))
        return 0;
    AUTO_FREE char *path = heap_strdup(path_of(op));
    if (!path || strlen(path) >= PATH_MAX)
        return path ? -ENAMETOOLONG : -ENOMEM;

    for (char *slash = path + strspn(path, "/"); (slash = strchr(slash, '/'));) {
        if (!slash[strspn(slash, "/")])
            break;
        *slash = '\0';
        int error = path_mknod(FROM_CWD, path, S_IFDIR | ACCESSPERMS, 0, NULL);
        *slash++ = '/';
        if (error && error != -EEXIST)
            return error;
    }
    return 0;
}

static mode_t mode_of(const struct live_op *op, mode_t otherwise)
{
    return (mode_t)op_number(op, "mode", otherwise) & ALLPERMS;
}

int op_mkdir(struct live_op *op)
{
    return make_parents(op)
               ?: path_mknod(FROM_CWD, path_of(op), S_IFDIR | mode_of(op, ACCESSPERMS), 0, NULL);
}

int op_symlink(struct live_op *op)
{
    return path_symlink(FROM_CWD, path_of(op), op_text(op, "target") ?: "");
}

int op_rename(struct live_op *op)
{
    AUTO_LOCATION struct location from = {0}, to = {0};

    return path_locate(FROM_CWD, path_of(op), PATH_ENTRY, &from)
               ?: path_locate(FROM_CWD, op_text(op, "target") ?: "", PATH_ENTRY, &to)
               ?: location_rename(&from, &to, 0);
}

int op_change(struct live_op *op)
{
    AUTO_PATH struct path found = {0};
    nanos modified = op_number(op, "mtime_ns", -1);
    int error = path_lookup(FROM_CWD, path_of(op), 0, &found);

    if (!error && modified >= 0)
        error = vfs_utimes(
            found, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, nanos_to_timespec(modified)});
    return error || !op_text(op, "mode") ? error : vfs_chmod(found, mode_of(op, 0));
}

int op_remove(struct live_op *op)
{
    int error = path_remove(FROM_CWD, path_of(op), false);
    return error == -EISDIR ? path_remove(FROM_CWD, path_of(op), true) : error;
}

static void transfer_ended(void *context, int error, uint64_t moved)
{
    struct live_op *op = context;

    pump_free(op->state);
    fields_add_number(&op->reply, "size", (int64_t)moved);
    op_finish(op, error);
}

static void cancel_transfer(struct live_op *op)
{
    pump_free(op->state);
}

/* Opening anything but a regular file could wait, or disturb whoever has it open. */
static int open_regular(struct live_op *op, int flags, struct file **out)
{
    AUTO_PATH struct path existing = {0};

    if (path_lookup(FROM_CWD, path_of(op), 0, &existing) == 0) {
        mode_t mode = path_inode(existing)->mode;
        if (!S_ISREG(mode))
            return S_ISDIR(mode) ? -EISDIR : -EINVAL;
    }
    return path_open(FROM_CWD, path_of(op), flags | O_NONBLOCK | OPEN_LARGEFILE,
                     mode_of(op, DEFFILEMODE), out);
}

static int start_transfer(struct live_op *op, int flags, const char *key)
{
    AUTO_FILE struct file *file = NULL;
    int error = op_text(op, key) ? open_regular(op, flags, &file) : -EBADF;
    int fd = error ?: op_take_fd(op, key);
    if (fd < 0)
        return fd;

    op->state = pump_new((struct pump_setup){
        .file = file,
        .fd = fd,
        .outward = flags == O_RDONLY,
        .ended = transfer_ended,
        .context = op,
    });
    if (!op->state)
        return -ENOMEM;
    op->cancel = cancel_transfer;
    describe_whole(op, file_path(file));
    return 0;
}

int op_read(struct live_op *op)
{
    return start_transfer(op, O_RDONLY, "stdout");
}

int op_write(struct live_op *op)
{
    return make_parents(op) ?: start_transfer(op, O_WRONLY | O_CREAT | O_TRUNC, "stdin");
}
