/* A client's work on the sandbox's files. None of it may wait for a guest. */
#include <errno.h>
#include <string.h>

#include "base/heap.h"
#include "sentry/control/live/pump.h"
#include "sentry/control/live/ticket.h"
#include "vfs/core/attributes.h"
#include "vfs/core/path.h"

static const char *path_of(const struct ticket *ticket)
{
    return ticket_text(ticket, "path") ?: "";
}

static void describe(struct text *reply, const char *name, struct dentry *dentry)
{
    struct inode *inode = dentry_inode(dentry);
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
static void describe_whole(struct ticket *ticket, struct dentry *dentry)
{
    char path[PATH_MAX];
    describe(&ticket->reply, dentry_path(dentry, path, sizeof path) < 0 ? path_of(ticket) : path,
             dentry);
}

int ticket_stat(struct ticket *ticket)
{
    AUTO_DENTRY struct dentry *dentry = NULL;
    unsigned flags = ticket_number(ticket, "follow", 0) ? 0 : PATH_NOFOLLOW;
    int error = path_lookup(NULL, path_of(ticket), flags, &dentry);

    if (!error)
        describe_whole(ticket, dentry);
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

int ticket_list(struct ticket *ticket)
{
    AUTO_FILE struct file *directory = NULL;
    struct names names = {.sink.emit = add_name};
    off_t position = 0;
    int error = path_open(NULL, path_of(ticket), O_RDONLY | O_DIRECTORY, 0, &directory);

    error = error ?: directory->ops->list(directory, &names.sink, &position);
    AUTO_TEXT struct text all = names.all;
    for (size_t at = 0; !error && !all.failed && at < all.len; at += strlen(all.data + at) + 1) {
        AUTO_DENTRY struct dentry *child = NULL;
        error = path_lookup(directory->dentry, all.data + at, PATH_NOFOLLOW, &child);
        if (!error)
            describe(&ticket->reply, all.data + at, child);
        else if (error == -ENOENT)
            error = 0;
    }
    return all.failed ? -ENOMEM : error;
}

/* With `parents`, makes each directory that leads to the path. What fails here fails again later.
 */
static int make_parents(const struct ticket *ticket)
{
    if (!ticket_number(ticket, "parents", 0))
        return 0;
    AUTO_FREE char *path = heap_strdup(path_of(ticket));
    if (!path || strlen(path) >= PATH_MAX)
        return path ? -ENAMETOOLONG : -ENOMEM;

    for (char *slash = path + strspn(path, "/"); (slash = strchr(slash, '/'));) {
        if (!slash[strspn(slash, "/")])
            break;
        *slash = '\0';
        int error = path_mknod(NULL, path, S_IFDIR | ACCESSPERMS, 0, NULL);
        *slash++ = '/';
        if (error && error != -EEXIST)
            return error;
    }
    return 0;
}

static mode_t mode_of(const struct ticket *ticket, mode_t otherwise)
{
    return (mode_t)ticket_number(ticket, "mode", otherwise) & ALLPERMS;
}

int ticket_mkdir(struct ticket *ticket)
{
    return make_parents(ticket)
               ?: path_mknod(NULL, path_of(ticket), S_IFDIR | mode_of(ticket, ACCESSPERMS), 0,
                             NULL);
}

int ticket_symlink(struct ticket *ticket)
{
    return path_symlink(NULL, path_of(ticket), ticket_text(ticket, "target") ?: "");
}

int ticket_rename(struct ticket *ticket)
{
    AUTO_LOCATION struct location from = {0}, to = {0};

    return path_locate(NULL, path_of(ticket), PATH_ENTRY, &from)
               ?: path_locate(NULL, ticket_text(ticket, "target") ?: "", PATH_ENTRY, &to)
               ?: location_rename(&from, &to, 0);
}

int ticket_change(struct ticket *ticket)
{
    AUTO_DENTRY struct dentry *dentry = NULL;
    nanos modified = ticket_number(ticket, "mtime_ns", -1);
    int error = path_lookup(NULL, path_of(ticket), 0, &dentry);

    if (!error && modified >= 0)
        error = dentry_set_times(
            dentry, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, nanos_to_timespec(modified)});
    return error || !ticket_text(ticket, "mode") ? error : dentry_chmod(dentry, mode_of(ticket, 0));
}

int ticket_remove(struct ticket *ticket)
{
    int error = path_unlink(NULL, path_of(ticket));
    return error == -EISDIR ? path_rmdir(NULL, path_of(ticket)) : error;
}

static void transfer_ended(void *context, int error, uint64_t moved)
{
    struct ticket *ticket = context;

    pump_free(ticket->state);
    fields_add_number(&ticket->reply, "size", (int64_t)moved);
    ticket_finish(ticket, error);
}

static void cancel_transfer(struct ticket *ticket)
{
    pump_free(ticket->state);
}

/* Opening anything but a regular file could wait, or disturb whoever has it open. */
static int open_regular(struct ticket *ticket, int flags, struct file **out)
{
    AUTO_DENTRY struct dentry *existing = NULL;

    if (path_lookup(NULL, path_of(ticket), 0, &existing) == 0) {
        mode_t mode = dentry_inode(existing)->mode;
        if (!S_ISREG(mode))
            return S_ISDIR(mode) ? -EISDIR : -EINVAL;
    }
    return path_open(NULL, path_of(ticket), flags | O_NONBLOCK | OPEN_LARGEFILE,
                     mode_of(ticket, DEFFILEMODE), out);
}

static int start_transfer(struct ticket *ticket, int flags, const char *key)
{
    AUTO_FILE struct file *file = NULL;
    int error = ticket_text(ticket, key) ? open_regular(ticket, flags, &file) : -EBADF;
    int fd = error ?: ticket_take_fd(ticket, key);
    if (fd < 0)
        return fd;

    ticket->state = pump_new((struct pump_setup){
        .file = file,
        .fd = fd,
        .outward = flags == O_RDONLY,
        .ended = transfer_ended,
        .context = ticket,
    });
    if (!ticket->state)
        return -ENOMEM;
    ticket->cancel = cancel_transfer;
    describe_whole(ticket, file->dentry);
    return 0;
}

int ticket_read(struct ticket *ticket)
{
    return start_transfer(ticket, O_RDONLY, "stdout");
}

int ticket_write(struct ticket *ticket)
{
    return make_parents(ticket) ?: start_transfer(ticket, O_WRONLY | O_CREAT | O_TRUNC, "stdin");
}
