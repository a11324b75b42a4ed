/* cordon cp, from the host. The sandbox is given a pipe for each file, and never the file. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <string.h>

#include "base/host/descriptor.h"
#include "base/timer.h"
#include "cmd/live/copy.h"

static struct live_call call_with_mode(const struct copy *copy, const char *op, const char *path,
                                       mode_t mode)
{
    struct live_call call = copy_call(copy, op, path);

    fields_add_number(&call.request, "mode", mode & ACCESSPERMS);
    return call;
}

static void set_attributes(struct copy *copy, const char *path, const struct stat *st)
{
    AUTO_CALL struct live_call call = call_with_mode(copy, "change", path, st->st_mode);

    fields_add_number(&call.request, "mtime_ns",
                      st->st_mtim.tv_sec < 0 ? 0 : timespec_to_nanos(st->st_mtim));
    int error = live_ask(&call);
    copy_check_call(copy, &call, error == -EPERM ? 0 : error); /* another user's keeps its own */
}

/* If the pipe breaks, the reply will say why. */
static int pour(int file, int pipe)
{
    static char block[LIVE_PIPE_BYTES];
    ssize_t count;

    while ((count = read(file, block, sizeof block)) > 0)
        if (write(pipe, block, (size_t)count) != count)
            return 0;
    return count ? -errno : 0;
}

static void send_file(struct copy *copy, const FTSENT *source, const char *target)
{
    AUTO_CALL struct live_call call = call_with_mode(copy, "write", target, S_IRUSR | S_IWUSR);
    int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC | (source->fts_level ? O_NOFOLLOW : 0);
    AUTO_CLOSE int file = open(source->fts_path, flags);
    if (copy_check_host(copy, source->fts_path, file < 0 ? -errno : 0))
        return;

    int pipe = live_transfer(&call, "stdin"), error = MIN(pipe, 0);
    if (!error) {
        copy_check_host(copy, source->fts_path, pour(file, pipe));
        close(pipe);
        error = live_receive(&call);
    }
    if (!copy_check_call(copy, &call, error))
        set_attributes(copy, target, source->fts_statp);
}

static void clear_name(const struct copy *copy, const char *target)
{
    AUTO_CALL struct live_call call = copy_call(copy, "remove", target);
    int ignored = live_ask(&call); /* what stays in the way fails the next request */
    (void)ignored;
}

static void send_link(struct copy *copy, const FTSENT *source, const char *target)
{
    AUTO_CALL struct live_call call = copy_call(copy, "symlink", target);
    char text[PATH_MAX] = "";

    if (copy_check_host(copy, source->fts_path,
                        readlink(source->fts_path, text, sizeof text - 1) < 0 ? -errno : 0))
        return;
    fields_add(&call.request, "target", text);
    clear_name(copy, target);
    copy_check_call(copy, &call, live_ask(&call));
}

/* `fts_number` says whether it was made here: one that was there keeps its attributes. */
static int make_directory(struct copy *copy, FTSENT *source, const char *target)
{
    AUTO_CALL struct live_call call = call_with_mode(copy, "mkdir", target, S_IRWXU);
    int error = live_ask(&call);

    source->fts_number = !error;
    return copy_check_call(copy, &call, error == -EEXIST ? 0 : error);
}

static void send_entry(struct copy *copy, FTS *walk, FTSENT *source, const char *target)
{
    switch (source->fts_info) {
    case FTS_D:
        if (make_directory(copy, source, target))
            fts_set(walk, source, FTS_SKIP);
        break;
    case FTS_DP:
        if (source->fts_number)
            set_attributes(copy, target, source->fts_statp);
        break;
    case FTS_F:
        send_file(copy, source, target);
        break;
    case FTS_SL:
    case FTS_SLNONE:
        send_link(copy, source, target);
        break;
    case FTS_DEFAULT:
        copy_skip(source->fts_path);
        break;
    default:
        copy_check_host(copy, source->fts_path, -(source->fts_errno ?: ELOOP));
    }
}

void copy_into_sandbox(struct copy *copy, const char *source, const char *target)
{
    FTS *walk = fts_open((char *[]){(char *)source, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    size_t top = strlen(source);
    char path[PATH_MAX];

    if (!walk) {
        copy_check_host(copy, source, -errno);
        return;
    }
    for (FTSENT *entry; !copy->ended && (entry = fts_read(walk));) {
        const char *below = entry->fts_level ? entry->fts_path + top : "";
        below += strspn(below, "/");
        if (*below && copy_check_host(copy, entry->fts_path, copy_join(path, target, below)))
            fts_set(walk, entry, FTS_SKIP);
        else
            send_entry(copy, walk, entry, *below ? path : target);
    }
    fts_close(walk);
}
