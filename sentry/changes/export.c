/*
 * A dentry is in place if it and all its ancestors are originals. One that is in place and changed
 * is sent alone. Below one that is not, everything is new at its path, and all of it is sent.
 */
#include "sentry/changes/export.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "vfs/fs/contents.h"
#include "vfs/fs/directory.h"
#include "vfs/fs/secrecy.h"
#include "vfs/fs/stores.h"
#include "vfs/version.h"

#define DEPTH_MAX    (PATH_MAX / 2)
#define PIECE_BYTES  (64 * KIB)
#define BUFFER_BYTES (2 * PIECE_BYTES)

struct writer {
    struct export *export;
    int fd, error;
    uint64_t first_serial; /* that of record 0 */
    size_t used;
    char path[PATH_MAX];
    char buffer[BUFFER_BYTES], piece[PIECE_BYTES];
};

/* Numbers the records of all sets, so that a node can tell whether this set has it already. */
static uint64_t next_serial = 1;

/* The highest of `entry` and its ancestors that is out of place, or NULL. */
static struct dentry *highest_displaced(const struct dentry *entry)
{
    const struct dentry *highest = NULL;

    for (int depth = 0; !entry->mounted && depth < DEPTH_MAX; entry = entry->parent, depth++)
        if (!entry->original)
            highest = entry;
    return entry->mounted ? (struct dentry *)highest : NULL;
}

static void flush(struct writer *writer)
{
    for (size_t done = 0; !writer->error && done < writer->used;) {
        ssize_t len = write(writer->fd, writer->buffer + done, writer->used - done);

        if (len < 0 && errno != EINTR)
            writer->error = -errno;
        done += MAX(len, 0);
    }
    writer->used = 0;
}

static void put_bytes(struct writer *writer, const void *bytes, size_t len)
{
    if (len > sizeof writer->buffer - writer->used)
        flush(writer);
    memcpy(writer->buffer + writer->used, bytes, len);
    writer->used += len;
}

static void put_record(struct writer *writer, struct change_record record, const char *path,
                       struct exported about)
{
    path += *path == '/';
    record.path_size = strlen(path) + 1;
    put_bytes(writer, &record, sizeof record);
    put_bytes(writer, path, record.path_size);
    next_serial++;
    if (!writer->export->wants_receipts || record.kind == RECORD_END)
        return;
    text_append(&writer->export->records, &about, sizeof about);
    if (writer->export->records.failed)
        writer->error = -ENOMEM;
    else if (about.entry)
        dentry_get(about.entry);
}

static void put_piece(struct writer *writer, uint64_t offset, size_t len)
{
    put_bytes(writer, &(struct change_piece){offset, len}, sizeof(struct change_piece));
    put_bytes(writer, writer->piece, len);
}

static file_stamp source_of(const struct node *node)
{
    return node->host && !S_ISDIR(node->inode.mode) ? node->seen : STAMP_ABSENT;
}

static void put_lost(struct writer *writer, const char *path, int error, file_stamp source)
{
    put_record(writer, (struct change_record){RECORD_LOST, .size = -error, .base = source}, path,
               (struct exported){0});
}

static void put_lost_entry(struct writer *writer, const struct dentry *entry, int error)
{
    put_lost(writer, ledger_path(entry, writer->path) ?: entry->name, error,
             entry->inode ? source_of(dentry_node(entry)) : STAMP_ABSENT);
}

static void put_gone(struct writer *writer, const char *path, mode_t type, file_stamp seen,
                     struct departure *departure)
{
    if (*path == '/' || !*path)
        put_record(writer, (struct change_record){RECORD_GONE, .mode = type, .base = seen}, path,
                   (struct exported){.departure = departure});
    else
        put_lost(writer, path, -ENAMETOOLONG, STAMP_ABSENT);
}

/* Leaves the bytes in `piece`, and returns how many. */
static long read_piece(struct writer *writer, struct node *node, off_t at, off_t end)
{
    struct io to = io_local(writer->piece, MIN(end - at, (off_t)PIECE_BYTES));

    return contents_read(node, &to, at) ?: -ESTALE;
}

/* Returns how many bytes it has sent. */
static long put_next_piece(struct writer *writer, struct node *node, off_t at, off_t end)
{
    long len = read_piece(writer, node, at, end);

    if (len > 0) {
        put_piece(writer, at, len);
        stores_sent(node, at, writer->piece, len);
    }
    return len;
}

static int put_data(struct writer *writer, struct node *node, off_t size)
{
    for (off_t at = 0, end = 0; at < size && !writer->error;) {
        if (at >= end) {
            at = contents_seek(node, at, SEEK_DATA);
            end = at < 0 ? at : contents_seek(node, at, SEEK_HOLE);
            if (end < 0 || at >= size)
                return end >= 0 || end == -ENXIO ? 0 : (int)end;
        }

        long len = put_next_piece(writer, node, at, MIN(end, size));

        if (len < 0)
            return (int)len;
        at += len;
    }
    return 0;
}

/* What the host has under the name of a file that is in place: a new reference, or -errno. */
static int find_copy(const struct dentry *entry, struct host_file **out, struct stat *st)
{
    struct host_file *host = dentry_node(entry)->host;

    if (!entry->mounted)
        return host->parent ? host_lookup(host->parent, host->name, out, st) : -EINVAL;
    *out = host;
    host->refs++;
    return fstatat(host->fd, "", st, AT_EMPTY_PATH) ? -errno : 0;
}

/*
 * The `target` of a file's edits, or 0 if it must be sent whole. What was only appended suits
 * whichever file has the name now, as after a log is rotated. `copy` may be left a reference.
 */
static uint64_t choose_target(const struct dentry *entry, struct host_file **copy)
{
    const struct node *node = dentry_node(entry);
    const struct contents *contents = &node->contents;
    struct stat st;

    if (!node_layer(node)->follower || !S_ISREG(node->inode.mode) || node->inode.nlink != 1 ||
        contents->edits.replaces)
        return 0;
    if (!node->host)
        return contents->edits.joins ? EDITS_ANY_FILE : 0;
    if (highest_displaced(entry))
        return 0;

    bool suits_any = edits_only_append(&contents->edits);
    int error = find_copy(entry, copy, &st);

    if (error)
        return error == -ENOENT && suits_any ? EDITS_ANY_FILE : 0;
    if (!*copy || !S_ISREG(st.st_mode) || st.st_nlink != 1)
        return 0;
    return suits_any ? EDITS_ANY_FILE : st.st_ino == node->host->ino ? st.st_ino : 0;
}

/* Where either of the two next has data, or `end`. */
static off_t next_data(struct node *node, int copy, off_t at, off_t end)
{
    at = underlay_skip(&node->contents.under, &node->contents.blocks, at);

    off_t ours = contents_seek(node, at, SEEK_DATA);
    off_t theirs = ours == at || copy < 0 ? ours : lseek(copy, at, SEEK_DATA);

    return MIN(ours < 0 ? end : ours, theirs < 0 ? end : theirs);
}

/* Leaves out what is a hole on both sides. */
static int put_range(struct writer *writer, struct node *node, int copy, const struct range *range)
{
    for (off_t at = range->start;
         !writer->error && (at = next_data(node, copy, at, range->end)) < range->end;) {
        long len = put_next_piece(writer, node, at, range->end);

        if (len < 0)
            return (int)len;
        at += len;
    }
    return 0;
}

/* One piece, so that no other writer comes between. After an error the rest is filler. */
static int put_tail(struct writer *writer, struct node *node, off_t at, off_t end)
{
    int error = 0;

    if (at < end)
        put_bytes(writer, &(struct change_piece){at, end - at}, sizeof(struct change_piece));
    for (long len; at < end; at += len) {
        if ((len = read_piece(writer, node, at, end)) < 0) {
            error = (int)len;
            len = MIN(end - at, (off_t)PIECE_BYTES);
        }
        put_bytes(writer, writer->piece, len);
    }
    return error;
}

static int put_edits(struct writer *writer, struct node *node, struct host_file *host, off_t size)
{
    const struct edits *edits = &node->contents.edits;
    const struct range *range = edits_after(edits, 0);
    int copy = host && range ? host_descriptor(host) : -1, error = 0;

    for (; range && !error; range = edits_after(edits, range->end))
        error = put_range(writer, node, copy, range);
    return error ?: put_tail(writer, node, size - edits->tail, size);
}

/* Makes sure that a file can be read. A symbolic link's target is left in `piece`. */
static long prepare(struct writer *writer, struct node *node)
{
    struct inode *inode = &node->inode;

    if (S_ISLNK(inode->mode))
        return inode->ops->readlink(inode, writer->piece, PATH_MAX - 1);
    if (!S_ISREG(inode->mode))
        return 0;

    int error = contents_open(node);

    if (error)
        return error;
    ledger_witness(node);
    if (stores_collect(node))
        node->contents.edits.replaces = true;
    return (uint64_t)inode->size > CHANGE_FILE_MAX ? -EFBIG : inode->size;
}

static struct change_record describe(const struct node *node, enum record_kind kind, uint64_t size)
{
    /* The host's ids where it may take them, and otherwise the guest's, for a layer. */
    const struct host_mount *mount =
        node_layer(node)->follower ? &node_layer(node)->host : &(struct host_mount){0};
    const struct inode *inode = &node->inode;

    return (struct change_record){
        .kind = kind,
        .mode = inode->mode,
        .uid = inode->uid == mount->uid ? mount->host_uid : inode->uid,
        .gid = inode->gid == mount->gid ? mount->host_gid : inode->gid,
        .mtime_sec = inode->mtime.tv_sec,
        .mtime_nsec = inode->mtime.tv_nsec,
        .size = size,
        .base = source_of(node),
    };
}

static void put_file(struct writer *writer, struct dentry *entry, const char *path, off_t size)
{
    struct node *node = dentry_node(entry);
    struct edits *edits = &node->contents.edits;
    struct host_file *copy = NULL;
    uint64_t target = choose_target(entry, &copy);
    struct change_record record =
        describe(node, target && node->host ? RECORD_PATCH : RECORD_PUT, size);
    int error = 0;

    if (target)
        record.edits =
            (struct change_edits){target, edits->truncated ? (uint64_t)edits->cut : EDITS_NO_CUT,
                                  edits->reach, size - edits->tail};
    else if (entry->mounted && S_ISREG(node->inode.mode))
        edits->replaces = true;
    node->export_serial = next_serial;
    put_record(writer, record, path, (struct exported){entry, NULL});
    if (S_ISLNK(node->inode.mode))
        put_piece(writer, 0, size);
    else if (S_ISREG(node->inode.mode))
        error = target ? put_edits(writer, node, copy, size) : put_data(writer, node, size);
    host_put(copy);
    put_piece(writer, 0, 0);
    if (error)
        put_lost_entry(writer, entry, error);
}

/* True if it is a directory whose entries can be sent too. */
static bool put_entry(struct writer *writer, struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    mode_t mode = node->inode.mode;
    char origin[PATH_MAX];

    int error = secrecy_vet(node);

    if (!ledger_can_send(node))
        return false;
    /* From here on, a write must come to the sentry, and so counts for the next set. */
    if (S_ISREG(mode) && node->contents.writers)
        inode_outdate(&node->inode, ASPECT_TERMS);
    inode_refresh(&node->inode);

    const char *path = ledger_path(entry, writer->path);
    long size = !path ? -ENAMETOOLONG : error ?: prepare(writer, node);

    if (size < 0) {
        put_lost_entry(writer, entry, (int)size);
        return false;
    }
    if (entry->original)
        put_gone(writer, ledger_origin(entry, origin) ?: entry->name, mode & S_IFMT, node->seen,
                 NULL);
    if (S_ISDIR(mode) || node->export_serial < writer->first_serial)
        put_file(writer, entry, path, size);
    else
        put_record(
            writer,
            (struct change_record){RECORD_LINK, .size = node->export_serial - writer->first_serial},
            path, (struct exported){entry, NULL});
    return S_ISDIR(mode);
}

static bool put_found(struct writer *writer, struct dentry *entry)
{
    int error = directory_resolve(entry);

    if (error == -ENOENT || (!error && !put_entry(writer, entry)))
        return false;
    error = error ?: directory_complete(entry);
    if (error)
        put_lost_entry(writer, entry, error);
    return !error;
}

/* Visits `top` and, where `visit` returns true for a directory, what is in it. Passes over mounts.
 */
static void walk(struct writer *writer, struct dentry *top,
                 bool (*visit)(struct writer *writer, struct dentry *entry))
{
    struct dentry *at = dentry_get(top);

    while (at && !writer->error) {
        bool enters = (at == top || !at->mounted) && visit(writer, at);
        struct dentry *next = enters ? directory_next(at, NULL) : NULL;

        for (struct dentry *done = at; !next && done != top; done = done->parent)
            next = directory_next(done->parent, done);
        if (next)
            dentry_get(next);
        dentry_put(at);
        at = next;
    }
    dentry_put(at);
}

/* A change to a host file with several names is a change to those that the guest never used. */
static bool list_other_names(struct writer *writer, struct dentry *entry)
{
    struct layer *layer = node_layer(dentry_node(writer->export->root));
    bool wanted = entry->inode || entry->listed_type == DT_DIR ||
                  hash_find(&layer->hard_links, hash_number(entry->listed_ino), NULL);

    if (!wanted || directory_resolve(entry) || entry->inode->withheld)
        return false;
    if (dentry_node(entry)->kept)
        layer_record(layer, entry);
    return S_ISDIR(entry->inode->mode) && directory_complete(entry) == 0;
}

/* What is in a moved directory is sent as a copy, which a file's other names must then share. */
static bool keep_linked(struct writer *writer, struct dentry *entry)
{
    if (directory_resolve(entry) || entry->inode->withheld)
        return false;
    if (dentry_node(entry)->hard_linked)
        dentry_keep(entry);
    return S_ISDIR(entry->inode->mode) && directory_complete(entry) == 0;
}

bool export_is_due(struct dentry *root)
{
    struct layer *layer = node_layer(dentry_node(root));

    list_for_each(entry, &layer->changes, struct dentry, link)
        if (ledger_differs(entry))
            return true;
    return !list_empty(&layer->departures) || layer->links_changed;
}

static void put_changes(struct writer *writer, struct layer *layer)
{
    struct dentry *root = writer->export->root;

    list_for_each(entry, &layer->changes, struct dentry, link)
        if (entry->inode && S_ISDIR(entry->inode->mode) && !entry->original &&
            highest_displaced(entry) == entry)
            walk(writer, entry, keep_linked);
    if (layer->links_changed)
        walk(writer, root, list_other_names);
    list_for_each(departure, &layer->departures, struct departure, link)
        put_gone(writer, departure->path, departure->type, departure->seen, departure);
    list_for_each(entry, &layer->changes, struct dentry, link) {
        if (!ledger_differs(entry))
            continue;

        struct dentry *top = highest_displaced(entry);

        if (!top)
            put_entry(writer, entry);
        else if (!S_ISDIR(top->inode->mode) ||
                 dentry_node(top)->export_serial < writer->first_serial)
            walk(writer, top, put_found);
    }
}

int export_write(struct export *export, int fd)
{
    /* Not on the heap: a guest that has run out of memory still has changes to keep. */
    static struct writer writer;

    writer.export = export;
    writer.fd = fd;
    writer.error = 0;
    writer.first_serial = next_serial;
    put_bytes(&writer, CHANGE_SET_MAGIC, strlen(CHANGE_SET_MAGIC));
    put_changes(&writer, node_layer(dentry_node(export->root)));
    put_record(&writer, (struct change_record){.kind = RECORD_END}, "", (struct exported){0});
    flush(&writer);
    return writer.error;
}
