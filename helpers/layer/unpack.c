#include <archive_entry.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "helpers/import/blob.h"
#include "helpers/layer/layer.h"

#define DROPPED UINT64_MAX /* the number of a FIFO, which has no record */

/* A file that a later member may be a link to. */
struct put {
    const char *path;
    uint64_t number;
};

static struct archive *tar;
static struct stream *stream;
static void *puts_by_path;
static uint64_t record_count;
static char *manifest;
static size_t manifest_len;

static int compare_puts(const void *a, const void *b)
{
    return strcmp(((const struct put *)a)->path, ((const struct put *)b)->path);
}

/* The path of the file that a member is about, to be freed. */
static char *cleaned(const char *path, enum member_kind *kind)
{
    char *clean = allocated(strdup(path)), *end = clean;

    *kind = member_read_path(clean);
    for (const char *name = clean; *name; name += strspn(name, "/")) {
        size_t len = strcspn(name, "/");

        if (len > 1 || (len && *name != '.')) {
            if (end > clean)
                *end++ = '/';
            end = (char *)memmove(end, name, len) + len;
        }
        name += len;
    }
    *end = '\0';
    if (end - clean >= PATH_MAX || !path_is_clean(clean))
        refuse("%s leads outside the directory, or is too long", path);
    return clean;
}

static void write_record(struct change_record head, const char *path)
{
    if (++record_count > CHANGE_RECORDS_MAX)
        refuse("it holds more than %d files", CHANGE_RECORDS_MAX);
    change_write_record(stdout, head, path);
}

/* Without a manifest, whatever is there goes; with a `type` of S_IFDIR, all that is in it too. */
static void write_gone(const char *path, mode_t type)
{
    if (!manifest)
        write_record((struct change_record){RECORD_GONE, .mode = type, .base = STAMP_ANY}, path);
}

static void read_manifest(struct archive_entry *entry)
{
    manifest_len = archive_entry_size(entry);
    if (manifest_len > MANIFEST_MAX)
        refuse("its list of changes is too long");
    manifest = allocated(malloc(manifest_len + 1));
    if (archive_read_data(tar, manifest, manifest_len) != (la_ssize_t)manifest_len)
        tar_refuse(tar, stream);
    if (!change_set_is_readable(manifest, manifest_len))
        refuse("it was saved by a later release of cordon");
}

static void copy_data(void)
{
    const void *bytes;
    size_t len;
    la_int64_t offset;
    int status;

    while ((status = archive_read_data_block(tar, &bytes, &len, &offset)) == ARCHIVE_OK)
        if (len)
            change_write_piece(stdout, (struct piece){offset, len, bytes});
    if (status != ARCHIVE_EOF)
        tar_refuse(tar, stream);
}

static void remember(const char *path, uint64_t number)
{
    struct put *put = allocated(malloc(sizeof *put));

    *put = (struct put){allocated(strdup(path)), number};
    (*(struct put **)allocated(tsearch(put, &puts_by_path, compare_puts)))->number = number;
}

static void write_link(const char *path, const char *first)
{
    enum member_kind kind;
    struct put key = {cleaned(first, &kind), 0}, **found = tfind(&key, &puts_by_path, compare_puts);

    if (!found)
        refuse("%s is a link to %s, which is not in the layer", path, first);
    if ((*found)->number != DROPPED)
        write_record((struct change_record){RECORD_LINK, .size = (*found)->number}, path);
    remember(path, (*found)->number);
    free((char *)key.path);
}

static void write_file(const char *path, struct archive_entry *entry)
{
    const char *target = archive_entry_symlink(entry) ?: "";
    mode_t mode = archive_entry_mode(entry);
    struct change_record head = {
        RECORD_PUT,
        .mode = mode,
        .mtime_sec = archive_entry_mtime(entry),
        .mtime_nsec = archive_entry_mtime_nsec(entry),
        .size = S_ISREG(mode)   ? (uint64_t)archive_entry_size(entry)
                : S_ISLNK(mode) ? strlen(target)
                                : 0,
    };

    if (!S_ISREG(mode) && !S_ISLNK(mode) && !S_ISDIR(mode))
        refuse("%s is not a file, a directory or a symbolic link", path);
    if (!S_ISDIR(mode))
        remember(path, record_count);
    write_record(head, path);
    if (S_ISREG(mode))
        copy_data();
    else if (head.size)
        change_write_piece(stdout, (struct piece){0, head.size, target});
    change_write_piece(stdout, (struct piece){0});
}

static void take_member(struct archive_entry *entry)
{
    enum member_kind kind;
    char *path = cleaned(archive_entry_pathname(entry), &kind), *name = basename(path);

    if (kind == MEMBER_IGNORED) {
        if (strcmp(path, MANIFEST) == 0 && !record_count && !manifest)
            read_manifest(entry);
    } else if (kind == MEMBER_MALFORMED) {
        refuse("%s is no whiteout of a file", archive_entry_pathname(entry));
    } else if (kind == MEMBER_OPAQUE) {
        name[name > path ? -1 : 0] = '\0';
        write_gone(path, S_IFDIR);
    } else if (kind == MEMBER_WHITEOUT) {
        write_gone(path, S_IFDIR);
    } else {
        write_gone(path, 0);
        if (archive_entry_hardlink(entry))
            write_link(path, archive_entry_hardlink(entry));
        else if (S_ISFIFO(archive_entry_mode(entry)))
            remember(path, DROPPED);
        else
            write_file(path, entry);
    }
    free(path);
}

void unpack(int layer)
{
    struct blob blob = blob_of_file(layer, "it");

    stream = stream_open(&blob);
    tar = tar_open(stream);
    (void)fputs(CHANGE_SET_MAGIC, stdout);
    for (struct archive_entry *entry; (entry = tar_next(tar, stream));)
        take_member(entry);
    tar_expect_end(tar, stream);
    if (manifest) /* whose end is the set's */
        (void)fwrite(manifest + strlen(CHANGE_SET_MAGIC), manifest_len - strlen(CHANGE_SET_MAGIC),
                     1, stdout);
    else
        change_write_end(stdout);
}
