/* A stranger's tar archive as a change set, which cordon-commit checks as it would a sentry's. */
#include "base/host/table.h"
#include "helpers/layer/layer.h"

#define DROPPED UINT64_MAX /* the number of a FIFO, which has no record */

static struct stream *stream;
static struct table numbers; /* of the records of files that a later member may be a link to */
static uint64_t record_count;
static char *manifest;
static size_t manifest_len;

/* The path of the file that a member is about, to be freed. */
static char *cleaned(const char *path, enum member_kind *kind)
{
    AUTO_BYTES char *member = allocated(strdup(path));
    char *clean = allocated(strdup(path)), *end = clean;

    *kind = member_read_path(member);
    for (char *rest = member, *name; (name = strsep(&rest, "/"));)
        if (*name && strcmp(name, ".") != 0)
            end = stpcpy(stpcpy(end, end > clean ? "/" : ""), name);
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
    if (archive_read_data(stream->tar, manifest, manifest_len) != (la_ssize_t)manifest_len)
        tar_refuse(stream);
    if (!change_set_is_readable(manifest, manifest_len))
        refuse("it was saved by a later release of cordon");
}

static void remember(const char *path, uint64_t number)
{
    uint64_t *slot = table_find(&numbers, path);

    if (!slot)
        table_add(&numbers, word_printf("%s", path), slot = allocated(malloc(sizeof *slot)));
    *slot = number;
}

static void write_link(const char *path, const char *first)
{
    AUTO_BYTES char *clean = cleaned(first, &(enum member_kind){0});
    const uint64_t *number = table_find(&numbers, clean);

    if (!number)
        refuse("%s is a link to %s, which is not in the layer", path, first);
    if (*number != DROPPED)
        write_record((struct change_record){RECORD_LINK, .size = *number}, path);
    remember(path, *number);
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
    for (struct block block; S_ISREG(mode) && tar_next_block(stream, &block);)
        if (block.len)
            change_write_piece(stdout, (struct piece){block.offset, block.len, block.bytes});
    if (S_ISLNK(mode) && head.size)
        change_write_piece(stdout, (struct piece){0, head.size, target});
    change_write_piece(stdout, (struct piece){0});
}

static void take_member(struct archive_entry *entry)
{
    enum member_kind kind;
    AUTO_BYTES char *path = cleaned(archive_entry_pathname(entry), &kind);

    if (kind == MEMBER_IGNORED) {
        if (strcmp(path, MANIFEST) == 0 && !record_count && !manifest)
            read_manifest(entry);
    } else if (kind == MEMBER_MALFORMED) {
        refuse("%s is no whiteout of a file", archive_entry_pathname(entry));
    } else if (kind == MEMBER_OPAQUE) {
        *(strrchr(path, '/') ?: path) = '\0';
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
}

void unpack(int layer)
{
    struct blob blob = blob_of_file(layer, "it");

    stream = stream_open(&blob);
    (void)fputs(CHANGE_SET_MAGIC, stdout);
    for (struct archive_entry *entry; (entry = tar_next(stream));)
        take_member(entry);
    tar_expect_end(stream);
    if (manifest) /* whose end is the set's */
        (void)fwrite(manifest + strlen(CHANGE_SET_MAGIC), manifest_len - strlen(CHANGE_SET_MAGIC),
                     1, stdout);
    else
        change_write_record(stdout, (struct change_record){.kind = RECORD_END}, "");
}
