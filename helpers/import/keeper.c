/* Writes a pack at the word of the parser, which may have been broken into. */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/stored/pack.h"
#include "abi/warden/channel.h"
#include "base/host/message.h"
#include "base/host/words.h"
#include "helpers/import/protocol.h"

#define CREATE_FLAGS (O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC)
#define FEW_FILES    16
#define SPARED_BYTES (64 * MIB) /* of the disk */

static struct keeper {
    const struct import *import;
    int channel, pack;
    bool on_terminal, mid_line, gave_scratch;
    int file; /* being written, or -1 */
    uint64_t file_size, files, bytes;
} keeper;

static void end_line(void)
{
    if (keeper.mid_line)
        dprintf(STDERR_FILENO, "\r\033[K");
    keeper.mid_line = false;
}

static int refuse(const char *why)
{
    end_line();
    return complain(-EINVAL, "--%s %s: %s", keeper.import->kind, keeper.import->path, why);
}

static int cannot_write(void)
{
    return refuse(word_printf("cannot write to the cache: %s", strerror(errno)));
}

static int check_room(uint64_t size)
{
    uint64_t limit = keeper.import->limit;
    struct statvfs disk;

    if (size > limit || (keeper.bytes += size) > limit)
        return refuse(word_printf("it unpacks to more than %s (--max-import)", show_size(limit)));
    if (fstatvfs(keeper.pack, &disk))
        return cannot_write();
    if (disk.f_blocks && size + SPARED_BYTES > disk.f_bavail * disk.f_frsize)
        return refuse("it does not fit in the cache; see cordon images prune, or set "
                      "XDG_CACHE_HOME");
    return 0;
}

static int close_file(void)
{
    int file = keeper.file;

    keeper.file = -1;
    if (file < 0)
        return 0;
    return (keeper.files <= FEW_FILES && fsync(file)) || close(file) ? cannot_write() : 0;
}

/*
 * Without this, a crash could leave an index over empty files. syncfs is the quick way for many
 * files, but waits for all else that is being written to that disk.
 */
static int sync_pack(void)
{
    bool failed = keeper.files <= FEW_FILES ? fsync(keeper.pack) : syncfs(keeper.pack);

    return failed ? cannot_write() : 0;
}

static int begin_file(uint32_t number, const char *payload)
{
    memcpy(&keeper.file_size, payload, sizeof keeper.file_size);
    if (keeper.files > ENTRIES_MAX)
        return -EPROTO;

    int error = close_file() ?: check_room(keeper.file_size);

    if (error)
        return error;
    keeper.files++;
    keeper.file =
        openat(keeper.pack, pack_file_name(number).text, O_WRONLY | CREATE_FLAGS, S_IRUSR);
    return keeper.file < 0 || ftruncate(keeper.file, (off_t)keeper.file_size) ? cannot_write() : 0;
}

static int write_data(uint64_t offset, const char *bytes, size_t len)
{
    if (offset > keeper.file_size || len > keeper.file_size - offset)
        return -EPROTO;
    for (ssize_t written; len; bytes += written, offset += written, len -= written)
        if ((written = pwrite(keeper.file, bytes, len, (off_t)offset)) < 0)
            return cannot_write();
    return 0;
}

int keeper_open(int layout, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH};
    struct stat st;

    /* Opening a device can act on it, so the type is checked first. */
    for (int pass = 0;; pass++) {
        int fd = (int)syscall(SYS_openat2, layout, path, &how, sizeof how);

        if (fd < 0)
            return -errno;

        bool regular = fstat(fd, &st) == 0 && S_ISREG(st.st_mode);

        if (regular && pass)
            return fd;
        close(fd);
        if (!regular)
            return -EBADFD;
        how.flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    }
}

static int open_scratch(void)
{
    if (keeper.gave_scratch)
        return -EPROTO;
    keeper.gave_scratch = true;

    int fd = openat(keeper.pack, "scratch", O_RDWR | CREATE_FLAGS, S_IRUSR | S_IWUSR);

    return fd < 0 || unlinkat(keeper.pack, "scratch", 0) ? -errno : fd;
}

/* Takes over `fd`, which may be -errno. */
static int reply_with(int fd)
{
    int error = channel_send(keeper.channel, &(struct message_header){.status = MIN(fd, 0)}, NULL,
                             0, MAX(fd, -1), MSG_NOSIGNAL);

    if (fd >= 0)
        close(fd);
    return error ? -EPROTO : 0;
}

/* A line for each step, and on a terminal a passing one for how far that has come. */
static void show_progress(uint64_t percent, const char *step)
{
    if (*step) {
        end_line();
        notice("importing %s: %s", keeper.import->path, step);
    }
    if (keeper.on_terminal && !keeper.import->quiet) {
        dprintf(STDERR_FILENO, "\rcordon: %3lu%%", MIN(percent, 100));
        keeper.mid_line = true;
    }
}

static int serve(const struct message_header *header, const char *payload, size_t len)
{
    switch (header->type) {
    case IMPORT_FILE:
        return begin_file(header->id, payload);
    case IMPORT_DATA:
        return write_data(header->id, payload, len);
    case IMPORT_DROP:
        return unlinkat(keeper.pack, pack_file_name(header->id).text, 0) ? -EPROTO : 0;
    case IMPORT_OPEN:
        return reply_with(keeper_open(keeper.import->source, payload));
    case IMPORT_SCRATCH:
        return reply_with(open_scratch());
    case IMPORT_PROGRESS:
        show_progress(header->id, payload);
        return 0;
    case IMPORT_REFUSAL:
        return refuse(payload);
    default:
        return -EPROTO;
    }
}

int keeper_serve(const struct import *import, int channel, int pack)
{
    static char payload[CHUNK_BYTES + 1];
    struct message_header header = {0};
    int error = 0, fd;

    keeper = (struct keeper){import, channel, pack, isatty(STDERR_FILENO), .file = -1};
    while (!error && header.type != IMPORT_DONE) {
        long len = channel_receive(channel, &header, payload, CHUNK_BYTES, &fd, 0);

        payload[MAX(len, 0)] = '\0';
        if (len < 0 || fd >= 0)
            error = -EPROTO;
        else if (header.type != IMPORT_DONE)
            error = serve(&header, payload, len);
    }
    end_line();
    return error == -EPROTO ? refuse("the import was ended, or its parser crashed")
                            : error ?: close_file() ?: sync_pack();
}
