/* A change set as a tar archive: its manifest, and then a member or a whiteout for each change. */
#include <ctype.h>

#include "helpers/layer/layer.h"

#define USTAR_NAME_BYTES 100

static struct archive *tar;

/* A name that is not ASCII draws a warning, and keeps its bytes. */
static void check(la_ssize_t status)
{
    if (status < ARCHIVE_WARN && ferror(stdout))
        refuse("%s", strerror(archive_errno(tar)));
    if (status < ARCHIVE_WARN)
        refuse("%s", archive_error_string(tar) ?: "libarchive failed");
}

static struct archive_entry *entry_new(const char *path, mode_t mode, uint64_t size)
{
    struct archive_entry *entry = allocated(archive_entry_new());

    archive_entry_copy_pathname(entry, *path ? path : ".");
    archive_entry_set_mode(entry, mode);
    archive_entry_set_size(entry, (la_int64_t)size);
    return entry;
}

static void write_header(struct archive_entry *entry)
{
    check(archive_write_header(tar, entry));
    archive_entry_free(entry);
}

static void write_manifest(const struct change_set *set)
{
    AUTO_BYTES char *bytes = NULL;
    size_t len;
    FILE *out = allocated(open_memstream(&bytes, &len));

    (void)fputs(CHANGE_SET_MAGIC, out);
    changes_for_each(change, set) {
        if (change->gone)
            change_write_record(out, change->gone->head, change->path);
        change_write_history(out, change);
    }
    allocated(change_write_close(out) ? NULL : bytes);
    write_header(entry_new(MANIFEST, S_IFREG | 0444, len));
    check(archive_write_data(tar, bytes, len));
}

/* libarchive 3.6 cuts short the path of a sparse file, if that is long and it cannot convert it. */
static void protect_path(struct archive_entry *entry)
{
    const char *path = archive_entry_pathname(entry), *end = path;

    while (*end && isascii(*end))
        end++;
    if (!*end || strlen(path) < USTAR_NAME_BYTES)
        return;

    AUTO_BYTES char *spelling = member_path_in_hex(path);

    archive_entry_copy_pathname(entry, spelling);
}

static void note_holes(struct archive_entry *entry, const struct record *file)
{
    uint64_t data = 0;

    for (struct piece piece = {0}; record_next_piece(file, &piece); data += piece.len)
        archive_entry_sparse_add_entry(entry, (la_int64_t)piece.offset, (la_int64_t)piece.len);
    if (data == file->head.size)
        archive_entry_sparse_clear(entry);
    else if (!data) /* libarchive takes a file with no data for one with no holes */
        archive_entry_sparse_add_entry(entry, 0, 1);
    if (data != file->head.size)
        protect_path(entry);
}

/* libarchive must be given the holes too, though it does not look at them. */
static void write_data(const struct record *file)
{
    static char zeroes[16 * MIB];
    struct piece piece = {0};
    uint64_t at = 0;

    for (; record_next_piece(file, &piece); at += piece.len) {
        for (size_t len; (len = MIN(piece.offset - at, sizeof zeroes)); at += len)
            check(archive_write_data(tar, zeroes, len));
        check(archive_write_data(tar, piece.bytes, piece.len));
    }
    if (!at && file->head.size)
        check(archive_write_data(tar, zeroes, 1));
}

static void write_file(struct change *change, const char *member, bool of_root)
{
    struct record *file = change->file;
    const struct change_record *head = &file->head;
    bool has_data = S_ISREG(head->mode) && !file->placed;
    AUTO_BYTES char *first = file->placed ? member_path_of(file->placed->path, false) : NULL;
    mode_t mode = of_root || S_ISDIR(head->mode) ? head->mode & ALLPERMS : record_permissions(file);
    struct archive_entry *entry =
        entry_new(member, (head->mode & S_IFMT) | mode, has_data ? head->size : 0);

    archive_entry_set_uid(entry, head->uid);
    archive_entry_set_gid(entry, head->gid);
    archive_entry_set_mtime(entry, head->mtime_sec, head->mtime_nsec);
    if (first)
        archive_entry_copy_hardlink(entry, first);
    else if (S_ISLNK(head->mode))
        archive_entry_copy_symlink(entry, record_target(file).text);
    else if (has_data)
        note_holes(entry, file);
    write_header(entry);
    if (has_data)
        write_data(file);
    file->placed = file->placed ?: change;
}

void pack(const struct change_set *set, bool of_root)
{
    const char *covered = NULL; /* whatever was below this has gone with it */

    tar = allocated(archive_write_new());
    check(archive_write_set_format_pax(tar));
    check(archive_write_open_FILE(tar, stdout));
    if (!of_root)
        write_manifest(set);
    changes_for_each(change, set) {
        if (covered && path_is_within(change->path, covered))
            continue;

        AUTO_BYTES char *member = member_path_of(change->path, !change->file);

        if (change->file)
            write_file(change, member, of_root);
        else
            write_header(entry_new(member, S_IFREG, 0));
        if (!S_ISDIR(change_new_type(change)))
            covered = change->path;
    }
    check(archive_write_close(tar));
}
