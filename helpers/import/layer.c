/* Applies one layer, a tar archive with whiteouts, to the tree. */
#include "helpers/archive/whiteout.h"
#include "helpers/import/tree.h"

/*
 * Beside its files' bytes an archive has headers and padding, but no more than this. They cost time
 * but no disk, so the keeper's limit would not stop them.
 */
#define HEADERS_MAX (16 * KIB) /* for each entry */
#define PADDING_MAX (16 * MIB)

static uint32_t checked_id(const char *path, la_int64_t id)
{
    if (id < 0 || id >= UINT32_MAX)
        refuse("the owner of %s is out of range", path);
    return (uint32_t)id;
}

static struct pack_inode attributes_of(struct archive_entry *entry, const char *path)
{
    struct pack_inode inode = {
        .mode = archive_entry_mode(entry) & (S_IFMT | ALLPERMS),
        .uid = checked_id(path, archive_entry_uid(entry)),
        .gid = checked_id(path, archive_entry_gid(entry)),
        .mtime = archive_entry_mtime(entry),
        .mtime_nsec = archive_entry_mtime_nsec(entry),
    };
    const char *target = archive_entry_symlink(entry) ?: "";

    switch (inode.mode & S_IFMT) {
    case S_IFREG:
        inode.size = archive_entry_size(entry);
        break;
    case S_IFLNK:
        inode.mode |= ACCESSPERMS;
        inode.size = strlen(target);
        if (!inode.size || inode.size >= PATH_MAX)
            refuse("the link %s has an empty or overlong target", path);
        break;
    case S_IFCHR:
    case S_IFBLK:
        inode.rdev = archive_entry_rdev(entry);
        break;
    case S_IFDIR:
    case S_IFIFO:
        break;
    default:
        refuse("%s is of an unknown type", path);
    }
    return inode;
}

static void put(struct stream *stream, struct archive_entry *entry, const struct spot *spot)
{
    if (archive_entry_hardlink(entry)) {
        AUTO_BYTES char *first = allocated(strdup(archive_entry_hardlink(entry)));

        member_read_path(first);
        return tree_link(spot, first);
    }

    struct pack_inode inode = attributes_of(entry, spot->path);
    uint32_t number = tree_put(spot, &inode, archive_entry_symlink(entry));

    if (!S_ISREG(inode.mode))
        return;
    parser_tell(IMPORT_FILE, number, &inode.size, sizeof inode.size);
    stream->allowance += inode.size;
    for (struct block block; tar_next_block(stream, &block);) {
        if ((uint64_t)block.offset > inode.size || block.len > inode.size - block.offset)
            refuse("%s is damaged: a file has data past its end", stream->blob.name);
        parser_write(block.offset, block.bytes, block.len);
    }
}

static void apply(struct stream *stream, struct archive_entry *entry)
{
    AUTO_BYTES char *path = allocated(strdup(archive_entry_pathname(entry)));
    enum member_kind kind = member_read_path(path);

    if (kind == MEMBER_MALFORMED)
        refuse("the whiteout %s names nothing in its directory", archive_entry_pathname(entry));

    struct spot spot = tree_locate(path);

    if (kind == MEMBER_OPAQUE)
        tree_make_opaque(&spot);
    else if (kind == MEMBER_WHITEOUT)
        tree_white_out(&spot);
    else if (kind == MEMBER_FILE)
        put(stream, entry, &spot);
}

void layer_unpack(struct blob *blob, const struct digest *diff_id)
{
    struct stream *stream = parser_open_stream(blob);
    struct sha256_ctx hash;
    const void *rest;

    stream->allowance = PADDING_MAX;
    sha256_init(&hash);
    if (diff_id && stream->raw)
        stream->hash = &hash;
    else if (diff_id)
        blob_verify(blob, diff_id);
    tree_begin_layer();
    for (struct archive_entry *entry; (entry = tar_next(stream));) {
        stream->allowance += HEADERS_MAX;
        if (archive_file_count(stream->tar) == 1 &&
            strcmp(archive_entry_pathname(entry), MANIFEST) == 0)
            stream->allowance += MANIFEST_MAX;
        apply(stream, entry);
    }
    if (!diff_id)
        tar_expect_end(stream);
    while (stream->raw && stream_read(stream, &rest))
        continue;
    if (stream->hash)
        digest_expect(blob->name, &hash, diff_id);
    stream_close(stream);
}
