#include "helpers/import/members.h"

#include <archive_entry.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host/resolve.h"
#include "base/host/words.h"
#include "helpers/import/parser.h"

#define MEMBERS_MAX 100000
#define LINKS_MAX   8

struct member {
    const char *path;
    const char *target; /* `docker save` stores a repeated layer as a link */
    struct blob blob;
    struct member *previous;
};

static bool is_layout;
static struct member *latest;

/* The manifest usually comes last, so a compressed archive must be laid out to be read. */
static struct blob decompress(struct stream *stream, uint64_t limit)
{
    int scratch = parser_open_scratch();
    const void *bytes;

    if (scratch < 0)
        refuse("cannot write to the cache: %s", strerror(-scratch));
    parser_begin_step("decompressing");
    for (size_t len; (len = stream_read(stream, &bytes));) {
        if (stream->produced > limit)
            refuse("it unpacks to more than %s (--max-import)", show_size(limit));
        errno = ENOSPC; /* what a short write means */
        if (write(scratch, bytes, len) != (ssize_t)len)
            refuse("cannot write to the cache: %s", strerror(errno));
    }
    return blob_of_file(scratch, stream->blob.name);
}

static void add_member(struct archive *tar, struct archive_entry *entry, const struct blob *whole)
{
    const char *link = archive_entry_symlink(entry), *first = archive_entry_hardlink(entry);
    struct member *member = allocated(calloc(1, sizeof *member));

    member->path = path_clean("/", archive_entry_pathname(entry));
    if (link || first)
        member->target =
            path_clean(first ? "/" : word_printf("%s/..", member->path), first ?: link);
    member->blob = (struct blob){
        .name = member->path + 1,
        .fd = whole->fd,
        .offset = archive_filter_bytes(tar, 0),
        .size = archive_entry_size(entry),
    };
    if (member->blob.size > whole->size - member->blob.offset)
        refuse("the archive is truncated, in the middle of %s", member->blob.name);
    member->previous = latest;
    latest = member;
}

void members_open(const struct import *import)
{
    if ((is_layout = import->is_layout))
        return;

    struct blob whole = blob_of_file(import->source, "the archive");
    struct stream *stream = stream_open(&whole);
    size_t count = 0;

    if (stream->raw) {
        whole = decompress(stream, import->limit);
        stream_close(stream);
        stream = stream_open(&whole);
    }
    if (stream->raw)
        refuse("the archive is compressed too many times over");

    struct archive *tar = tar_open(stream);

    for (struct archive_entry *entry; (entry = tar_next(tar, stream));) {
        if (++count > MEMBERS_MAX)
            refuse("it holds more than %d files, so it is no saved image", MEMBERS_MAX);
        add_member(tar, entry, &whole);
    }
    archive_read_free(tar);
    stream_close(stream);
}

static bool find_in_layout(const char *path, struct blob *out)
{
    int fd = parser_open(path);

    if (fd == -ENOENT)
        return false;
    if (fd == -EXDEV)
        refuse("%s leads outside the layout", path);
    if (fd < 0)
        refuse("cannot open %s: %s", path, fd == -EBADFD ? "not an ordinary file" : strerror(-fd));
    *out = blob_of_file(fd, path);
    return true;
}

bool member_find(const char *path, struct blob *out)
{
    if (is_layout)
        return find_in_layout(path, out);

    const char *wanted = path_clean("/", path);

    for (int links = 0; links < LINKS_MAX; links++) {
        const struct member *member = latest;

        while (member && strcmp(member->path, wanted) != 0)
            member = member->previous;
        if (!member)
            break;
        *out = member->blob;
        if (!(wanted = member->target))
            return true;
    }
    return false;
}

void member_close(const struct blob *member)
{
    if (is_layout)
        close(member->fd);
}
