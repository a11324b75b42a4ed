/* The files that make up an image: those of its archive, or of its layout's directory. */
#include "base/host/table.h"
#include "helpers/import/parser.h"

#define MEMBERS_MAX 100000
#define LINKS_MAX   8

struct member {
    const char *target; /* `docker save` stores a repeated layer as a link */
    struct blob blob;
};

static bool is_layout;
static struct table members; /* the last of each path */

/* The manifest usually comes last, so a compressed archive must be laid out to be read. */
static struct blob decompress(struct stream *stream, uint64_t limit)
{
    int scratch = parser_ask(IMPORT_SCRATCH, "");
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
    const char *path = path_clean("/", archive_entry_pathname(entry));
    struct member *member = table_find(&members, path) ?: allocated(malloc(sizeof *member));

    table_add(&members, path, member);
    member->target = first  ? path_clean("/", first)
                     : link ? path_clean(word_printf("%s/..", path), link)
                            : NULL;
    member->blob = (struct blob){
        .name = path + 1,
        .fd = whole->fd,
        .offset = archive_filter_bytes(tar, 0),
        .size = archive_entry_size(entry),
    };
    if (member->blob.size > whole->size - member->blob.offset)
        refuse("the archive is truncated, in the middle of %s", member->blob.name);
}

void members_open(const struct import *import)
{
    if ((is_layout = import->is_layout))
        return;

    struct blob whole = blob_of_file(import->source, "the archive");
    struct stream *stream = parser_open_stream(&whole);
    size_t count = 0;

    if (stream->raw) {
        whole = decompress(stream, import->limit);
        stream_close(stream);
        stream = parser_open_stream(&whole);
    }
    if (stream->raw)
        refuse("the archive is compressed too many times over");
    for (struct archive_entry *entry; (entry = tar_next(stream));) {
        if (++count > MEMBERS_MAX)
            refuse("it holds more than %d files, so it is no saved image", MEMBERS_MAX);
        add_member(stream->tar, entry, &whole);
    }
    stream_close(stream);
}

static bool find_in_layout(const char *path, struct blob *out)
{
    int fd = parser_ask(IMPORT_OPEN, path);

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

    const struct member *member = table_find(&members, path_clean("/", path));

    for (int links = 1; member && member->target; links++)
        member = links < LINKS_MAX ? table_find(&members, member->target) : NULL;
    if (member)
        *out = member->blob;
    return member;
}

void member_close(const struct blob *member)
{
    if (is_layout)
        close(member->fd);
}
