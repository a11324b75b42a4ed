/*
 * A dentry is in place if it and all its ancestors are originals. One that is in place and changed
 * is sent alone. Below one that is not, everything is new at its path, and all of it is sent. Of a
 * file that the host still has as the guest does, only the name and the attributes are.
 *
 * The rest of the sandbox may run during any put_*. The share is frozen, so its names, departures
 * and edits stand. But files may be closed, and a borrowed host descriptor may go.
 */
#include "vfs/writeback/export.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "vfs/overlay/contents.h"
#include "vfs/overlay/directory.h"
#include "vfs/writeback/basis.h"
#include "vfs/writeback/home.h"
#include "vfs/writeback/stores.h"
#include "vfs/writeback/writer.h"

#define DEPTH_MAX (PATH_MAX / 2)

/* The highest of `entry` and its ancestors that is out of place, or NULL. */
static struct dentry *highest_displaced(const struct dentry *entry)
{
    const struct dentry *highest = NULL;

    for (int depth = 0; !entry->is_root && depth < DEPTH_MAX; entry = entry->parent, depth++)
        if (!entry->original)
            highest = entry;
    return entry->is_root ? (struct dentry *)highest : NULL;
}

static file_stamp source_of(const struct node *node)
{
    bool has_source = node->host || !list_empty(&node->writeback->departures);

    return has_source && !S_ISDIR(node->inode.mode) ? node->writeback->seen : STAMP_ABSENT;
}

static void put_lost(struct writer *writer, const char *path, int error, file_stamp source)
{
    put_record(writer, (struct change_record){RECORD_LOST, .size = -error, .base = source}, path,
               (struct exported){0});
}

static void put_lost_entry(struct writer *writer, const struct dentry *entry, int error)
{
    put_lost(writer, writeback_path(entry, writer->path) ?: entry->name, error,
             entry->inode ? source_of(dentry_node(entry)) : STAMP_ABSENT);
}

static void put_gone(struct writer *writer, const char *path, mode_t mode, file_stamp seen,
                     struct departure *departure)
{
    if (*path && *path != '/') {
        put_lost(writer, path, -ENAMETOOLONG, STAMP_ABSENT);
        return;
    }

    put_record(writer, (struct change_record){RECORD_GONE, KNOWS_MODE, .mode = mode, .base = seen},
               path, (struct exported){.departure = departure, .is_origin = !departure});

    struct basis *was = basis_find(node_overlay(dentry_node(writer->export->root)), path, seen);

    if (!was)
        return;
    was->in_use = true;
    put_record(writer, (struct change_record){RECORD_WAS, .size = was->size, .base = was->hash},
               path, (struct exported){0});
    put_contents(writer, was->bytes, was->bytes ? was->size : 0);
    was->in_use = false;
}

/* An entry that is about to be sent, and what the host has of it. */
struct outgoing {
    struct dentry *entry;
    struct node *node;
    const char *path;
    const char *home;       /* where the host had its file, or NULL */
    struct host_file *copy; /* what it has there now, or NULL; a reference */
    struct stat st;         /* of that */
    int absence;            /* otherwise, why not */
};

/* Each name that a host file has lost accounts for one that it has gained. */
static const char *claim_departure(const struct writer *writer, struct outgoing *file)
{
    list_for_each(departure, &file->node->writeback->departures, struct departure, of_node) {
        if (departure->claimed != writer->first_serial && *departure->path == '/') {
            departure->claimed = writer->first_serial;
            file->st.st_ino = departure->ino;
            return departure->path;
        }
    }
    return NULL;
}

static void find_copy(struct outgoing *file)
{
    struct host_file *host = file->node->host;

    if (file->entry->is_root) {
        file->absence = fstatat(host->fd, "", &file->st, AT_EMPTY_PATH) ? -errno : 0;
        file->copy = file->absence ? NULL : host_get(host);
    } else {
        file->absence =
            host->parent ? host_lookup(host->parent, host->name, &file->copy, &file->st) : -EINVAL;
    }
}

static bool has_moved(const struct outgoing *file)
{
    return file->home && strcmp(file->home, file->path) != 0;
}

/* Where edits are merged, a file that either side has replaced is still the one that was moved. */
static bool stands_for_home(const struct outgoing *file)
{
    const struct node *node = file->node;

    return host_is_same(file->copy, file->node->host) ||
           (writeback_of(node)->merges && S_ISREG(node->inode.mode) &&
            (!node->host || (file->copy && S_ISREG(file->st.st_mode))));
}

/* Are its bytes those that the host has? A file with other names must not be changed at all. */
static bool keeps_data(const struct outgoing *file)
{
    const struct node *node = file->node;

    if (!S_ISREG(node->inode.mode) || node->contents.copied || node->writeback->edits.replaces ||
        !host_is_same(file->copy, file->node->host) ||
        (node->host->frozen && file->copy->stamp != node->host->stamp))
        return false;
    return node->inode.nlink == file->st.st_nlink &&
           (node->inode.nlink == 1 ||
            !(writeback_mode(node) != node->writeback->found_mode || node->dated || node->chowned));
}

/*
 * The `target` of a file's edits, or 0 if it must be sent whole. What was only appended suits
 * whichever file has the name now, as after a log is rotated.
 */
static uint64_t choose_target(const struct outgoing *file)
{
    const struct node *node = file->node;
    const struct edits *edits = &node->writeback->edits;

    if (!writeback_of(node)->flusher || !S_ISREG(node->inode.mode) || node->inode.nlink != 1 ||
        edits->replaces)
        return 0;
    if (!node->host)
        return edits->joins ? EDITS_ANY_FILE : 0;

    bool suits_any = edits->tail && edits_are_in_tail(edits) && !has_moved(file);

    if (!file->copy)
        return file->absence == -ENOENT && suits_any ? EDITS_ANY_FILE : 0;
    if (!S_ISREG(file->st.st_mode) || file->st.st_nlink != 1)
        return 0;
    return suits_any                                    ? EDITS_ANY_FILE
           : host_is_same(file->copy, file->node->host) ? file->st.st_ino
                                                        : 0;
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
    if (stores_collect(node))
        node->writeback->edits.replaces = true;
    return (uint64_t)inode->size > CHANGE_FILE_MAX ? -EFBIG : inode->size;
}

/* A file may also have been copied from its backup, when the host changed it. */
static bool was_written(const struct node *node)
{
    return S_ISREG(node->inode.mode) && node->contents.copied &&
           (node->changed || node->contents.stands_in || !writeback_of(node)->merges);
}

static struct change_record describe(const struct node *node, enum record_kind kind, uint64_t size)
{
    /* The host's ids where it may take them, and otherwise the guest's, for a layer. */
    const struct host_mount *mount =
        writeback_of(node)->flusher ? &node_overlay(node)->host : &(struct host_mount){0};
    const struct inode *inode = &node->inode;

    return (struct change_record){
        .kind = kind,
        .flags = !node->host ? (node->chmodded ? 0 : TAKES_UMASK)
                             : (node->chowned ? 0 : KEEPS_OWNER) |
                                   (node->dated || was_written(node) ? 0 : KEEPS_MTIME),
        .mode = writeback_mode(node),
        .uid = inode->uid == mount->uid ? mount->host_uid : inode->uid,
        .gid = inode->gid == mount->gid ? mount->host_gid : inode->gid,
        .mtime_sec = inode->mtime.tv_sec,
        .mtime_nsec = inode->mtime.tv_nsec,
        .size = size,
        .base = source_of(node),
    };
}

static void put_kept(struct writer *writer, const struct outgoing *file)
{
    struct change_record record = describe(file->node, RECORD_PUT, file->st.st_size);

    record.flags |= KEEPS_DATA;
    put_record(writer, record, file->path, (struct exported){.entry = file->entry});
    put_contents(writer, NULL, 0);
}

/* Has the guest written to a file that it held open, after the host gave the name to another? */
static bool has_lost_name(const struct outgoing *file)
{
    return writeback_of(file->node)->flusher && S_ISREG(file->node->inode.mode) &&
           file->entry->original && !file->entry->is_root && file->copy &&
           !host_is_same(file->copy, file->node->host);
}

static void put_file(struct writer *writer, const struct outgoing *file, off_t size)
{
    struct node *node = file->node;
    struct edits *edits = &node->writeback->edits;
    uint64_t target = choose_target(file);
    struct change_record record =
        describe(node, target && node->host ? RECORD_PATCH : RECORD_PUT, size);
    int error = 0;

    /* The later writer wins a name, and such a write is none to the name. */
    if (!target && has_lost_name(file))
        record.mtime_sec = MIN(record.mtime_sec, file->st.st_ctim.tv_sec - 1);
    if (node_overlay(node)->host.is_home)
        record.flags |= (node->writeback->has_stores ? HAS_STORES : 0) |
                        (!target && has_lost_name(file) ? LOST_NAME : 0);
    if (target)
        record.edits =
            (struct change_edits){target, edits->truncated ? (uint64_t)edits->cut : EDITS_NO_CUT,
                                  edits->reach, size - edits->tail};
    else if (file->entry->is_root && S_ISREG(node->inode.mode))
        edits->replaces = true;
    node->writeback->export_serial = writer->next_serial;
    put_record(writer, record, file->path, (struct exported){.entry = file->entry});
    if (S_ISREG(node->inode.mode))
        error = target ? put_edits(writer, node, file->copy, size) : put_data(writer, node, size);
    put_contents(writer, writer->piece, S_ISLNK(node->inode.mode) ? size : 0);
    if (error)
        put_lost_entry(writer, file->entry, error);
}

static void put_origin(struct writer *writer, const struct outgoing *file)
{
    size_t size = strlen(file->home); /* with the NUL, and without the slash */

    put_record(writer, (struct change_record){RECORD_ORIGIN, .size = size, .base = file->st.st_ino},
               file->path, (struct exported){0});
    put_contents(writer, file->home + 1, size);
}

/* True if it is a directory whose entries can be sent too. */
static bool put_entry(struct writer *writer, struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    mode_t mode = node->inode.mode;
    struct outgoing file = {.entry = entry, .node = node};
    char buffer[PATH_MAX];

    int error = node_vet(node);

    if (!writeback_can_send(node))
        return false;

    bool is_sent = !S_ISDIR(mode) && node->writeback->export_serial >= writer->first_serial;

    if (S_ISREG(mode) && !is_sent)
        node->writeback->sent_mapped = node->contents.mappers;
    inode_refresh(&node->inode);

    const char *origin = entry->original ? writeback_origin(entry, buffer) : NULL;

    file.path = writeback_path(entry, writer->path);
    if (!(node->host && node->host->place) && writeback_of(node)->host_in_reach)
        file.home = entry->original ? origin : claim_departure(writer, &file);
    if (file.home && node->host)
        find_copy(&file);

    AUTO_HOST struct host_file *copy = file.copy;

    /* Sending a mapped file will hide that others have written to it, and it has yet to follow. */
    if (S_ISREG(mode) && node->contents.mappers && entry->original && copy)
        node->writeback->host_wrote |= stamp_of(&file.st) != node->writeback->seen;

    bool is_kept = !is_sent && (!error || error == -EACCES) && keeps_data(&file);
    long size = !file.path ? -ENAMETOOLONG : is_kept ? 0 : error ?: prepare(writer, node);

    if (size < 0) {
        put_lost_entry(writer, entry, (int)size);
        return false;
    }
    if (entry->original)
        put_gone(writer, origin ?: entry->name, node->writeback->found_mode, node->writeback->seen,
                 NULL);
    if (file.home && has_moved(&file) && stands_for_home(&file))
        put_origin(writer, &file);
    if (is_kept)
        put_kept(writer, &file);
    else if (is_sent)
        put_record(writer,
                   (struct change_record){RECORD_LINK, .size = node->writeback->export_serial -
                                                               writer->first_serial},
                   file.path, (struct exported){.entry = entry});
    else
        put_file(writer, &file, size);
    return S_ISDIR(mode);
}

static bool put_found(struct writer *writer, struct dentry *entry)
{
    if (entry->furniture && !dentry_node(entry)->host)
        return false;

    int error = directory_resolve(entry);

    if (error == -ENOENT || (!error && !put_entry(writer, entry)))
        return false;
    error = error ?: directory_complete(entry);
    if (error)
        put_lost_entry(writer, entry, error);
    return !error;
}

/* Visits `top` and, where `visit` returns true for a directory, what is in it. Passes over mount
 * points.
 */
static void walk(struct writer *writer, struct dentry *top,
                 bool (*visit)(struct writer *writer, struct dentry *entry))
{
    struct dentry *at = dentry_get(top);

    while (at && !writer->error) {
        bool enters = (at == top || !at->mounts) && visit(writer, at);
        struct dentry *next = directory_next_below(top, at, enters);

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
    struct overlay *overlay = node_overlay(dentry_node(writer->export->root));
    bool wanted = entry->inode || entry->listed_type == DT_DIR ||
                  hash_find(&overlay->hard_links, hash_number(entry->listed_ino), NULL);

    if (!wanted || directory_resolve(entry) || entry->inode->withheld)
        return false;
    if (dentry_node(entry)->kept)
        overlay_record(overlay, entry);
    return S_ISDIR(entry->inode->mode) && directory_complete(entry) == 0;
}

/* What is in a moved directory may be sent as a copy, which a file's other names must then share.
 */
static bool keep_linked(struct writer *writer, struct dentry *entry)
{
    if (directory_resolve(entry) || entry->inode->withheld)
        return false;
    if (dentry_node(entry)->hard_linked)
        dentry_keep(entry);
    return S_ISDIR(entry->inode->mode) && directory_complete(entry) == 0;
}

static bool is_due(const struct overlay *overlay, struct dentry *entry)
{
    return overlay->host.is_home ? home_has_news(entry) : writeback_differs(entry);
}

bool export_is_due(struct dentry *root)
{
    struct overlay *overlay = node_overlay(dentry_node(root));

    list_for_each(entry, &overlay->changes, struct dentry, link)
        if (is_due(overlay, entry))
            return true;
    return !list_empty(&overlay->writeback->departures) || overlay->writeback->links_changed;
}

static void put_changes(struct writer *writer, struct overlay *overlay)
{
    struct dentry *root = writer->export->root;

    list_for_each(entry, &overlay->changes, struct dentry, link)
        if (entry->inode && S_ISDIR(entry->inode->mode) && !entry->original &&
            highest_displaced(entry) == entry)
            walk(writer, entry, keep_linked);
    if (overlay->writeback->links_changed)
        walk(writer, root, list_other_names);
    list_for_each(departure, &overlay->writeback->departures, struct departure, link)
        put_gone(writer, departure->path, departure->mode, departure->seen, departure);
    list_for_each(entry, &overlay->changes, struct dentry, link) {
        if (!is_due(overlay, entry))
            continue;

        struct dentry *top = highest_displaced(entry);

        if (!top)
            put_entry(writer, entry);
        else if (!S_ISDIR(top->inode->mode) ||
                 dentry_node(top)->writeback->export_serial < writer->first_serial)
            walk(writer, top, put_found);
    }
}

int export_write(struct export *export, int fd, void (*await_room)(struct export *export))
{
    struct overlay *overlay = node_overlay(dentry_node(export->root));
    /* Not on the heap: a guest that has run out of memory still has changes to keep. */
    struct writer writer = {.export = export, .fd = fd, .await_room = await_room};

    writer.first_serial = writer.next_serial = overlay->writeback->last_serial + 1;
    put_bytes(&writer, CHANGE_SET_MAGIC, strlen(CHANGE_SET_MAGIC));
    overlay->writeback->exporting = true;
    put_changes(&writer, overlay);
    put_record(&writer, (struct change_record){.kind = RECORD_END}, "", (struct exported){0});
    writer_flush(&writer);
    overlay->writeback->last_serial = writer.next_serial;
    return writer.error;
}
