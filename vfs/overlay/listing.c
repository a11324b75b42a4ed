/*
 * Each entry has a position that lasts as long as its name, and a listing runs through the
 * positions upwards. The host's entries count up from the middle, in the host's order. New ones
 * count down from it, so a listing that has begun never meets them, and always ends. Names that are
 * absent have negative positions, where no listing looks.
 */
#include "vfs/overlay/listing.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/heap.h"
#include "vfs/core/inotify.h"
#include "vfs/core/ioctl.h"
#include "vfs/core/lease.h"
#include "vfs/core/version.h"

enum {
    POSITION_DOT,
    POSITION_DOT_DOT,
    POSITION_ENTRIES
};
#define POSITION_MIDDLE ((off_t)1 << 62)

static off_t positions_given;

static int compare_positions(const struct dentry *a, const struct dentry *b)
{
    return (a->position > b->position) - (a->position < b->position);
}

RB_GENERATE(entry_tree, dentry, by_position, compare_positions)

static struct dentry *entry_from(const struct dentry *dir, off_t position)
{
    struct dentry key = {.position = position};

    return RB_NFIND(entry_tree, &directory_of(dir)->entries, &key);
}

void entry_attach(struct dentry *entry, off_t position)
{
    entry->position = position ?: (entry_exists(entry) ? POSITION_MIDDLE : 0) - ++positions_given;
    RB_INSERT(entry_tree, &directory_of(entry->parent)->entries, entry);
    dentry_enter(entry);
}

void entry_move_to_end(struct dentry *entry)
{
    RB_REMOVE(entry_tree, &directory_of(entry->parent)->entries, entry);
    entry->position = POSITION_MIDDLE + ++positions_given;
    RB_INSERT(entry_tree, &directory_of(entry->parent)->entries, entry);
}

void entry_unspare(struct dentry *entry)
{
    if (entry->spared) {
        entry->spared = false;
        dentry_put(entry);
    }
}

void entry_detach(struct dentry *entry)
{
    dentry_get(entry);
    RB_REMOVE(entry_tree, &directory_of(entry->parent)->entries, entry);
    dentry_leave(entry);
    entry_unspare(entry);
    dentry_put(entry);
}

struct dentry *directory_next(struct dentry *dir, struct dentry *entry)
{
    return entry ? RB_NEXT(entry_tree, NULL, entry) : entry_from(dir, POSITION_ENTRIES);
}

struct dentry *directory_next_below(struct dentry *top, struct dentry *at, bool enters)
{
    struct dentry *next = enters ? directory_next(at, NULL) : NULL;

    for (; !next && at != top; at = at->parent)
        next = directory_next(at->parent, at);
    return next;
}

/* A listing needs only the name, which takes a fifth of the memory. */
static void forget_inode(struct dentry *entry)
{
    if (!entry->inode || !entry->listed_type || !S_ISREG(entry->inode->mode) ||
        entry->inode->refs > 1 || entry->precious)
        return;
    inode_outdate(entry->inode, ASPECT_ATTRIBUTES);
    inode_put(TAKE(entry->inode));
}

void directory_prune(struct dentry *entry)
{
    struct directory *directory = directory_of(entry->parent);

    if (entry_exists(entry) && directory->listers) {
        forget_inode(entry);
        entry->spared = directory->has_spared = true;
        return;
    }
    if (entry_exists(entry))
        directory->complete = false;
    entry_detach(entry);
    dentry_put(entry);
}

struct listing {
    struct file file;
    bool begun;
};

static bool emit(struct dir_sink *sink, const char *name, const struct dentry *entry, off_t next)
{
    const struct inode *inode = entry->inode;

    return sink->emit(sink, name, strlen(name), inode ? inode->ino : entry->listed_ino,
                      inode ? IFTODT(inode->mode) : entry->listed_type, next);
}

/* 0, or it parks the call. */
static int emit_from(struct dentry *dir, struct dir_sink *sink, off_t *pos)
{
    if (*pos == POSITION_DOT && emit(sink, ".", dir, POSITION_DOT_DOT))
        *pos = POSITION_DOT_DOT;
    if (*pos == POSITION_DOT_DOT &&
        emit(sink, "..", dir->parent ? dir->parent : dir, POSITION_ENTRIES))
        *pos = POSITION_ENTRIES;
    for (struct dentry *entry = *pos < POSITION_ENTRIES ? NULL : entry_from(dir, *pos); entry;
         entry = directory_next(dir, entry)) {
        int unlisted = directory_unlists(entry, true);

        if (unlisted < 0 || (!unlisted && !emit(sink, entry->name, entry, entry->position + 1)))
            return unlisted;
        *pos = entry->position + 1;
    }
    return 0;
}

static int listing_list(struct file *file, struct dir_sink *sink, off_t *pos)
{
    struct listing *listing = container_of(file, struct listing, file);
    struct dentry *dir = file->dentry;
    if (dir->deleted)
        return -ENOENT;

    int error = listing->begun && *pos != POSITION_DOT ? 0 : directory_complete(dir);

    if (error)
        return error;
    directory_of(dir)->listers += !listing->begun;
    listing->begun = true;
    if ((error = emit_from(dir, sink, pos)))
        return error;
    file_accessed(file);
    inotify_report(dir, IN_ACCESS);
    return 0;
}

static off_t listing_seek(struct file *file, off_t pos, off_t offset, int whence)
{
    return seek_position(pos, offset, whence, INT64_MAX);
}

static bool note_more(struct dir_sink *sink, const char *name, size_t len, ino_t ino, unsigned type,
                      off_t next)
{
    sink->emit = NULL;
    return false;
}

/* Spares the last getdents of a listing, which finds nothing. */
static void listing_lease(struct file *file, off_t reached)
{
    struct dir_sink sink = {.emit = note_more};
    off_t pos = file_pos(file);
    bool ended = reached && !file->dentry->deleted && emit_from(file->dentry, &sink, &pos) == 0;

    lease_grant(file, ended && sink.emit ? LEASE_LISTED : 0);
}

static void listing_release(struct file *file)
{
    struct listing *listing = container_of(file, struct listing, file);
    struct directory *directory = directory_of(file->dentry);

    if (listing->begun && --directory->listers == 0 && directory->has_spared) {
        struct dentry *entry;

        directory->has_spared = false;
        RB_FOREACH(entry, entry_tree, &directory->entries)
            entry_unspare(entry);
    }
    node_closed(file);
}

static const struct file_ops listing_ops = {
    .seek = listing_seek,
    .list = listing_list,
    .ioctl = stored_file_ioctl,
    .lease = listing_lease,
    .release = listing_release,
};

int directory_open(struct dentry *dir, int flags, struct file **out)
{
    if (file_new(sizeof(struct listing), &listing_ops, dir, flags, out))
        return -ENOMEM;
    node_opened(*out);
    return 0;
}
