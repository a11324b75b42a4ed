/*
 * cordon cp, to the host. The tree may be hostile, may change meanwhile, and may be described by a
 * sentry that lies.
 *
 * Every name is made relative to a descriptor of its directory, which was opened without following
 * a link. A file is written under a new name and renamed, so nothing that was there is written
 * through, and a copy that fails leaves the old file whole.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/signals.h"
#include "base/host/status.h"
#include "base/host/words.h"
#include "base/random.h"
#include "base/timer.h"
#include "cmd/live/copy.h"
#include "cmd/output.h"

#define DEPTH_MAX 256

struct item {
    const char *source; /* its path inside */
    const char *shown;  /* its path on the host, for messages only */
    int directory;
    const char *name;
    struct fields entry;
    unsigned depth;
};

static mode_t allowed_modes;
static char draft[32];
static volatile sig_atomic_t draft_directory = -1;

static void drop_draft(void)
{
    if (draft_directory >= 0)
        unlinkat(draft_directory, draft, 0);
    draft_directory = -1;
}

static void interrupted(int signal)
{
    drop_draft();
    raise(signal);
}

/* Gives the draft the item's name, unless there has been an error. */
static int finish_draft(const struct item *item, int error)
{
    if (!error && renameat(item->directory, draft, item->directory, item->name))
        error = -errno;
    if (error)
        drop_draft();
    draft_directory = -1;
    return error;
}

static int set_attributes(int fd, struct fields entry)
{
    nanos modified = MAX(fields_number(entry, "mtime_ns", 0), 0);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, nanos_to_timespec(modified)};
    mode_t mode = (mode_t)fields_number(entry, "mode", 0) & allowed_modes;

    return fchmod(fd, mode) || futimens(fd, times) ? -errno : 0;
}

static bool all_zero(const char *bytes, size_t len)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, len - 1) == 0;
}

/* At most `size` bytes. A hole costs the sandbox nothing, so with `sparse` it costs us nothing. */
static int pour(int pipe, int file, int64_t size, bool sparse, int64_t *done)
{
    static char block[LIVE_PIPE_BYTES];
    ssize_t count;

    while (*done < size &&
           (count = read(pipe, block, MIN(size - *done, (int64_t)sizeof block))) > 0) {
        *done += count;
        if (sparse && all_zero(block, (size_t)count) && lseek(file, count, SEEK_CUR) >= 0)
            continue;
        for (ssize_t at = 0, written; at < count; at += written)
            if ((written = write(file, block + at, (size_t)(count - at))) < 0)
                return -errno;
    }
    return sparse && ftruncate(file, *done) ? -errno : 0;
}

/* As much as the file held when it was opened. Says what fails. */
static int fetch(struct copy *copy, const struct item *item, int file, bool sparse)
{
    AUTO_CALL struct live_call call = copy_call_as_root(copy, "read", item->source);
    int pipe = live_transfer(&call, "stdout");
    if (pipe < 0)
        return copy_check_call(copy, &call, pipe);

    int64_t size = fields_number(call.reply, "size", 0), done = 0;
    int error = copy_check_host(copy, item->shown, pour(pipe, file, size, sparse, &done));
    close(pipe);
    return error || done >= size ? error : copy_check_call(copy, &call, live_receive(&call));
}

static void take_file(struct copy *copy, const struct item *item)
{
    draft_directory = item->directory;
    int file = openat(item->directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (file >= 0 && fetch(copy, item, file, true)) {
        close(file);
        drop_draft();
        return;
    }
    int error = file < 0 ? -errno : set_attributes(file, item->entry);
    if (file >= 0 && close(file) && !error)
        error = -errno;
    copy_check_host(copy, item->shown, finish_draft(item, error));
}

static void take_link(struct copy *copy, const struct item *item)
{
    const char *text = fields_get(item->entry, "target") ?: "";

    draft_directory = item->directory;
    int error = symlinkat(text, item->directory, draft) ? -errno : 0;
    copy_check_host(copy, item->shown, finish_draft(item, error));
}

static void take_item(struct copy *copy, const struct item *item);

static bool is_one_name(const char *name)
{
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static void take_children(struct copy *copy, const struct item *parent, int directory)
{
    AUTO_CALL struct live_call call = copy_call_as_root(copy, "list", parent->source);
    char source[PATH_MAX], shown[PATH_MAX];
    struct item child = {source, shown, directory, .depth = parent->depth + 1};

    if (copy_check_call(copy, &call, live_ask(&call)))
        return;
    close(call.socket); /* a deep tree would hold one for each level */
    call.socket = -1;
    while (!copy->ended && fields_take_record(&call.reply, "name", &child.entry)) {
        child.name = fields_get(child.entry, "name");
        if (!is_one_name(child.name) || child.depth > DEPTH_MAX) {
            copy->ended = true;
            copy->status =
                child.depth > DEPTH_MAX
                    ? complain(STATUS_FAILED, "the tree is over %d directories deep", DEPTH_MAX)
                    : complain(STATUS_FAILED, "the sandbox lists a file named '%s'", child.name);
        } else if (!copy_check_host(copy, parent->shown,
                                    copy_join(source, parent->source, child.name)
                                        ?: copy_join(shown, parent->shown, child.name))) {
            take_item(copy, &child);
        }
    }
}

/* One that was there keeps its attributes. */
static void take_directory(struct copy *copy, const struct item *item)
{
    bool made = mkdirat(item->directory, item->name, S_IRWXU) == 0;
    int fd = made || errno == EEXIST ? openat(item->directory, item->name,
                                              O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                                     : -1;
    if (copy_check_host(copy, item->shown, fd < 0 ? -errno : 0))
        return;
    take_children(copy, item, fd);
    if (made)
        copy_check_host(copy, item->shown, set_attributes(fd, item->entry));
    close(fd);
}

static void take_item(struct copy *copy, const struct item *item)
{
    mode_t mode = (mode_t)fields_number(item->entry, "mode", 0);

    if (S_ISDIR(mode))
        take_directory(copy, item);
    else if (S_ISREG(mode))
        take_file(copy, item);
    else if (S_ISLNK(mode))
        take_link(copy, item);
    else
        copy_skip(item->source);
}

/* Such as /dev/stdout, which the user has named, and which must not be replaced. */
static void take_into_stream(struct copy *copy, const struct item *item)
{
    AUTO_CLOSE int stream = output_open(item->shown, O_WRONLY | O_APPEND, 0);

    if (!copy_check_host(copy, item->shown, MIN(stream, 0)))
        fetch(copy, item, stream, false);
}

void copy_out_of_sandbox(struct copy *copy, const char *source, struct fields entry,
                         const char *target)
{
    const char *parent = dirname(word_printf("%s", target));
    const char *name = basename(word_printf("%s", target));
    struct item top = {source, target, .name = name, .entry = entry};

    allowed_modes = ACCESSPERMS & ~umask(0);
    snprintf(draft, sizeof draft, ".cordon-%016lx", random_u64());
    signals_catch(SIGNAL_SET(ENDING_SIGNALS), interrupted, SA_RESETHAND);
    if (output_is_stream(target) && S_ISREG(fields_number(entry, "mode", 0))) {
        take_into_stream(copy, &top);
        return;
    }
    top.directory = output_open(word_printf("%s/.", parent), O_PATH | O_DIRECTORY, 0);
    if (!copy_check_host(copy, parent, MIN(top.directory, 0)))
        take_item(copy, &top);
    fd_close_at(&top.directory);
}
