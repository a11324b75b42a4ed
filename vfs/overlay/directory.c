/*
 * Each entry has a position that lasts as long as its name, and a listing runs through the
 * positions upwards. The host's entries count up from the middle, in the host's order. New ones
 * count down from it, so a listing that has begun never meets them, and always ends. Names that are
 * absent have negative positions, where no listing looks.
 */
#include "vfs/overlay/directory.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/heap.h"
#include "vfs/core/inotify.h"
#include "vfs/core/ioctl.h"
#include "vfs/core/lease.h"
#include "vfs/core/version.h"
#include "vfs/host/stacked.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/identity.h"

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

RB_GENERATE_INTERNAL(entry_tree, dentry, by_position, compare_positions,
                     __attribute__((unused)) static)

static struct directory *directory_of(const struct dentry *dir)
{
    return &container_of(dir->inode, struct node, inode)->directory;
}

static struct overlay *overlay_of(const struct dentry *dir)
{
    return container_of(dir->inode->fs, struct overlay, fs);
}

static bool exists(const struct dentry *entry)
{
    return entry->inode || entry->listed_type;
}

static struct dentry *entry_from(const struct dentry *dir, off_t position)
{
    struct dentry key = {.position = position};

    return RB_NFIND(entry_tree, &directory_of(dir)->entries, &key);
}

static void attach_at(struct dentry *entry, off_t position)
{
    entry->position = position;
    RB_INSERT(entry_tree, &directory_of(entry->parent)->entries, entry);
    dentry_enter(entry);
}

static off_t new_position(const struct dentry *entry)
{
    return (exists(entry) ? POSITION_MIDDLE : 0) - ++positions_given;
}

static void attach(struct dentry *entry)
{
    attach_at(entry, new_position(entry));
}

static void unspare(struct dentry *entry)
{
    if (entry->spared) {
        entry->spared = false;
        dentry_put(entry);
    }
}

/* Frees the entry, unless the caller has a reference to it. */
static void detach(struct dentry *entry)
{
    dentry_get(entry);
    RB_REMOVE(entry_tree, &directory_of(entry->parent)->entries, entry);
    dentry_leave(entry);
    unspare(entry);
    dentry_put(entry);
}

/* Asks the host about an entry that has no inode. It is left absent if the host has none. */
static int look_up(struct dentry *entry)
{
    struct node *dir = container_of(entry->parent->inode, struct node, inode);
    struct host_file *host;
    struct stat st;
    int error = stacked_lookup(dir->host, entry->name, &host, &st);

    if (error)
        return error;

    struct node *node = node_from_host(node_overlay(dir), host, &st);

    if (!node)
        return -ENOMEM;
    entry->inode = &node->inode;
    entry->original = entry->covers_host = true;
    call_hiding(node, admit, entry);
    call_writeback(node, admit, entry);
    return 0;
}

int directory_resolve(struct dentry *entry)
{
    int error = entry->inode ? 0 : look_up(entry);

    if (!error)
        call_writeback(dentry_node(entry), revalidate, entry);
    return error;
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

bool directory_unlists(struct dentry *entry)
{
    if (entry->mounts ||
        (entry->inode ? S_ISLNK(entry->inode->mode) : entry->listed_type == DT_LNK))
        return false;
    if (!entry->inode && (!call_hiding(dentry_node(entry->parent), may_be_secret, entry) ||
                          directory_resolve(entry)))
        return false;

    return dentry_node(entry)->secret && !S_ISLNK(entry->inode->mode);
}

void directory_forget(struct dentry *entry)
{
    detach(entry);
}

static int find_on_host(struct dentry *dir, const char *name, struct dentry **out)
{
    AUTO_DENTRY struct dentry *entry = dentry_new(dir, name, NULL);

    if (!entry)
        return -ENOMEM;

    int error = directory_resolve(entry);

    if (!error || error == -ENOENT)
        attach(entry);
    if (!error)
        *out = TAKE(entry);
    return error;
}

static bool yields_to_host(const struct dentry *dir)
{
    return call_writeback(dentry_node(dir), yields, dir);
}

static void join(struct dentry *dir, struct node *found)
{
    struct node *node = dentry_node(dir);

    if (!S_ISDIR(found->inode.mode) || !found->host || found->inode.withheld ||
        (node->hiding && !call_hiding(node, join, node, found)))
        return;
    found->host->refs++;
    identity_set_host(node, found->host);
    inode_outdate(&node->inode, ASPECT_ATTRIBUTES);
    dir->original = dir->covers_host = node->rebased = true;
    dir->placed = false;
    call_writeback(node, join, node, found);
    if (!node->chmodded)
        node->inode.mode = found->inode.mode;
}

/* The guest has made `dir`. If the host has since made one of that name too, they are the same. */
static void join_host(struct dentry *dir)
{
    struct node *node = dentry_node(dir), *parent = dentry_node(dir->parent);

    if (!parent->host || node_overlay(node)->host.public_only || !node_recheck(parent) ||
        node->directory.host_id == parent->host->id)
        return;
    node->directory.host_id = parent->host->id;

    AUTO_DENTRY struct dentry *probe = dentry_new(dir->parent, dir->name, NULL);

    if (probe && identity_is_in_place(dir->parent) && look_up(probe) == 0)
        join(dir, dentry_node(probe));
}

/* If the host's directory has changed, forgets which names it lacked. */
static void catch_up(struct dentry *dir)
{
    struct node *node = container_of(dir->inode, struct node, inode);
    struct dentry *entry, *next;

    if (!node->host && dir->entered && (dir->fills_gap || yields_to_host(dir)))
        join_host(dir);
    node_recheck(node);
    if (!node->host || node->host->frozen || dir->deleted ||
        node->directory.host_id == node->host->id)
        return;
    node->directory.host_id = node->host->id;
    node->directory.complete = false;
    RB_FOREACH_SAFE(entry, entry_tree, &node->directory.entries, next) {
        if (exists(entry))
            break;
        if (!entry->pinned)
            detach(entry);
    }
    call_writeback(node, directory_changed, dir);
}

static bool is_current(const struct dentry *entry)
{
    if (!entry->inode || entry->mounts || node_recheck(dentry_node(entry)))
        return true;
    /* What the guest has written there is shown in the host's new directory of that name. */
    if (entry->precious && !entry->placed && S_ISDIR(entry->inode->mode))
        host_revive(dentry_node(entry)->host);
    return identity_outlives_name(entry);
}

/* The host has taken the name away. */
static void forget_removed(struct dentry *entry)
{
    if (entry->inode && dentry_node(entry)->changed)
        node_drop_link(dentry_node(entry));
    detach(entry);
}

void directory_yield(struct dentry *entry)
{
    directory_of(entry->parent)->complete = false;
    inode_outdate(entry->parent->inode, ASPECT_ATTRIBUTES);
    forget_removed(entry);
}

/* On a share that is written through, a change must start from the host as it is now. */
static void expect_change(struct dentry *dir, const char *name)
{
    struct node *node = dentry_node(dir);

    if (likely(!node_overlay(node)->writes_through || !node->host))
        return;

    const struct dentry *entry = dentry_cached(dir, name);

    host_expire_one(node->host);
    if (entry && entry->inode && !entry->mounts && dentry_node(entry)->host)
        host_expire_one(dentry_node(entry)->host);
}

int directory_lookup(struct dentry *dir, const char *name, bool to_change, struct dentry **out)
{
    if (to_change)
        expect_change(dir, name);
    catch_up(dir);

    struct dentry *cached = dentry_cached(dir, name);

    if (!cached)
        return directory_of(dir)->complete ? -ENOENT : find_on_host(dir, name, out);
    if (!exists(cached))
        return cached->pinned && yields_to_host(dir) &&
                       call_writeback(dentry_node(dir), lift_whiteout, cached)
                   ? find_on_host(dir, name, out)
                   : -ENOENT;
    if (!is_current(cached)) {
        forget_removed(cached);
        return find_on_host(dir, name, out);
    }

    AUTO_DENTRY struct dentry *entry = dentry_get(cached);
    int error = directory_resolve(entry);

    if (error == -ENOENT)
        detach(entry);
    if (!error)
        *out = TAKE(entry);
    return error;
}

static int add_listed(void *context, const char *name, ino_t ino, unsigned char type)
{
    struct dentry *dir = context;
    struct dentry *entry = dentry_cached(dir, name);
    off_t position = POSITION_MIDDLE + ++positions_given;

    if (!entry) {
        entry = dentry_new(dir, name, NULL);
        if (!entry)
            return -ENOMEM;
        attach_at(entry, position);
        dentry_put(entry);
    } else if (!exists(entry) && entry->pinned) {
        return 0; /* whited out */
    } else if (!exists(entry) || !directory_of(dir)->listers) {
        RB_REMOVE(entry_tree, &directory_of(dir)->entries, entry);
        entry->position = position;
        RB_INSERT(entry_tree, &directory_of(dir)->entries, entry);
    }
    entry->unconfirmed = false;
    entry->covers_host = true;
    entry->listed_ino = ino;
    entry->listed_type = type;
    return 0;
}

static void lift_whiteouts(struct dentry *dir)
{
    struct dentry *entry = RB_MIN(entry_tree, &directory_of(dir)->entries), *next;

    if (!entry || exists(entry) || !yields_to_host(dir))
        return;
    for (; entry && !exists(entry); entry = next) {
        next = RB_NEXT(entry_tree, NULL, entry);
        if (entry->pinned)
            call_writeback(dentry_node(dir), lift_whiteout, entry);
    }
}

/* Makes the entries those of the host, as the guest has changed them. */
int directory_complete(struct dentry *dir)
{
    struct node *node = container_of(dir->inode, struct node, inode);
    struct dentry *entry, *next;

    catch_up(dir);
    lift_whiteouts(dir);
    if (node->directory.complete)
        return 0;
    RB_FOREACH(entry, entry_tree, &node->directory.entries)
        entry->unconfirmed = true;

    int error = stacked_list(node->host, add_listed, dir);

    if (error && error != -ENOENT)
        return error;
    RB_FOREACH_SAFE(entry, entry_tree, &node->directory.entries, next) {
        if (entry->unconfirmed && !identity_outlives_name(entry))
            forget_removed(entry);
    }
    node->directory.complete = true;
    return 0;
}

static int cover_listed(void *context, const char *name, ino_t ino, unsigned char type)
{
    struct dentry *dir = context, *entry = dentry_cached(dir, name);

    if (entry && exists(entry)) {
        entry->covers_host = true;
        entry->fills_gap = false;
        return 0;
    }
    if (entry && entry->pinned)
        return 0;

    AUTO_DENTRY struct dentry *whiteout = dentry_new(dir, name, NULL);

    if (!whiteout)
        return -ENOMEM;
    if (entry)
        detach(entry);
    whiteout->covers_host = true;
    attach(whiteout);
    overlay_record(overlay_of(dir), whiteout);
    return 0;
}

void directory_cover_host(struct dentry *dir)
{
    if (directory_of(dir)->complete)
        (void)!stacked_list(dentry_node(dir)->host, cover_listed, dir);
}

/* 0 unless it is a directory; then 0, -ENOTEMPTY, or the host's error. */
static int check_empty(struct dentry *dir)
{
    if (!S_ISDIR(dir->inode->mode))
        return 0;

    int error = directory_complete(dir);
    struct dentry *entry = error ? NULL : directory_next(dir, NULL);

    /* What is hidden goes with its directory here, and stays on the host. */
    while (entry && !entry->precious && directory_unlists(entry))
        entry = directory_next(dir, entry);
    return entry ? -ENOTEMPTY : error;
}

void directory_prune(struct dentry *entry)
{
    struct directory *directory = directory_of(entry->parent);

    if (exists(entry) && directory->listers) {
        entry->spared = directory->has_spared = true;
        return;
    }
    if (exists(entry))
        directory->complete = false;
    detach(entry);
    dentry_put(entry);
}

/* A directory's link count includes the ".." of each directory in it, if the host's does. */
static void count_subdirectory(const struct dentry *entry, int delta)
{
    struct inode *dir = entry->parent->inode;

    if (entry->inode && S_ISDIR(entry->inode->mode) && dir->nlink >= (delta < 0 ? 3 : 2))
        dir->nlink += delta;
}

/* A name in a directory, apart from what it names. */
struct slot {
    off_t position; /* 0 if nothing was listed there */
    bool covers_host;
};

/* Every change of a directory's names is a vacate, an occupy, or one after the other. */
static struct slot vacate(struct dentry *entry)
{
    if (!entry)
        return (struct slot){0};

    struct slot slot = {.position = MAX(entry->position, 0), .covers_host = entry->covers_host};

    count_subdirectory(entry, -1);
    detach(entry);
    return slot;
}

static void occupy(struct dentry *entry, struct slot slot)
{
    entry->covers_host = slot.covers_host;
    attach_at(entry, slot.position && entry->inode ? slot.position : new_position(entry));
    count_subdirectory(entry, 1);
    dentry_pin(entry);
}

static void occupy_as_change(struct dentry *entry, struct slot slot)
{
    inode_outdate(entry->parent->inode, ASPECT_ATTRIBUTES);
    occupy(entry, slot);
    entry->fills_gap = !slot.covers_host;
    call_writeback(dentry_node(entry), arrive, entry);
    dentry_change(entry->parent, CHANGE_CONTENTS);
    dentry_change(entry, CHANGE_ATTRIBUTES);
}

void directory_furnish(struct dentry *entry)
{
    occupy(entry, vacate(dentry_cached(entry->parent, entry->name)));
    entry->original = !dentry_node(entry)->writeback;
}

/* Links `node` under a name that is free. `out` may be NULL. */
static int add(struct dentry *dir, const char *name, struct node *node, struct dentry **out)
{
    AUTO_DENTRY struct dentry *entry =
        quota_memory_fits(1) ? dentry_new(dir, name, &node->inode) : NULL;

    if (!entry)
        return -ENOSPC;
    node->inode.nlink++;
    occupy_as_change(entry, vacate(dentry_cached(dir, name)));
    identity_on_link(entry);
    if (out)
        *out = TAKE(entry);
    return 0;
}

int directory_create(struct dentry *dir, const char *name, const struct inode_spec *spec,
                     struct dentry **out)
{
    AUTO_NODE struct node *node = node_new(overlay_of(dir), spec);

    if (node && spec->may_exist)
        call_writeback(node, created, node);
    return node ? add(dir, name, node, out) : -ENOSPC;
}

int directory_tmpfile(struct dentry *dir, const struct inode_spec *spec, struct dentry **out)
{
    AUTO_NODE struct node *node = node_new(overlay_of(dir), spec);
    char name[32];

    if (!node)
        return -ENOSPC;
    (void)snprintf(name, sizeof name, "#%lu", node->inode.ino);
    if (!(*out = dentry_new(dir, name, &node->inode)))
        return -ENOMEM;
    (*out)->deleted = true;
    return 0;
}

int directory_link(struct dentry *existing, struct dentry *dir, const char *name)
{
    /* The old name must be kept too, or the host's file would come back under it as another. */
    dentry_keep(existing);
    return add(dir, name, dentry_node(existing), NULL);
}

/* Comes before `entry` leaves its place; it may be NULL. 0 or -ENOMEM. */
static int depart(struct dentry *entry)
{
    struct node *node = entry && entry->inode ? dentry_node(entry) : NULL;

    if (!node)
        return 0;
    if (entry->original && node_vet(node) == -ENOMEM)
        return -ENOMEM;
    return call_writeback(node, depart, entry);
}

/* Takes an entry out of its directory, and leaves a whiteout if the host has the name. */
static int take_out(struct dentry *entry)
{
    struct dentry *dir = entry->parent;
    AUTO_DENTRY struct dentry *whiteout = NULL;

    if ((entry->covers_host && !(whiteout = dentry_new(dir, entry->name, NULL))) || depart(entry))
        return -ENOMEM;
    dentry_change(dir, CHANGE_CONTENTS);

    struct slot slot = vacate(entry);

    if (whiteout) {
        occupy(whiteout, slot);
        overlay_record(overlay_of(dir), whiteout);
    }
    return 0;
}

void directory_white_out(struct dentry *entry)
{
    AUTO_DENTRY struct dentry *whiteout = dentry_new(entry->parent, entry->name, NULL);

    if (!whiteout)
        return;
    occupy(whiteout, vacate(entry));
    overlay_record(overlay_of(whiteout->parent), whiteout);
}

/* The entry is out of its directory for good. */
static void bury(struct dentry *entry)
{
    entry->deleted = true;
    dentry_change(entry, CHANGE_UNLINKED);
    node_drop_link(dentry_node(entry));
    identity_on_unlink(entry);
    if (!S_ISDIR(entry->inode->mode))
        return;

    struct directory *directory = directory_of(entry);

    while (!RB_EMPTY(&directory->entries))
        detach(RB_ROOT(&directory->entries));
}

int directory_unlink(struct dentry *entry)
{
    int error = check_empty(entry) ?: take_out(entry);

    if (!error)
        bury(entry);
    return error;
}

static int move(struct dentry *entry, struct dentry *dir, const char *name)
{
    AUTO_FREE char *new_name = heap_strdup(name);
    struct dentry *target = dentry_cached(dir, name);
    bool was_moved = target && target->inode && !identity_is_in_place(target);
    int error = new_name ? depart(target) ?: take_out(entry) : -ENOMEM;

    if (error)
        return error;

    struct dentry *old = dentry_cached(dir, name);
    AUTO_DENTRY struct dentry *replaced = old && old->inode ? dentry_get(old) : NULL;
    struct slot slot = vacate(old);

    if (replaced && was_moved)
        call_writeback(dentry_node(entry), inherit, dentry_node(entry), dentry_node(replaced));
    if (replaced)
        bury(replaced);
    dentry_rename(entry, dir, TAKE(new_name));
    occupy_as_change(entry, slot);
    identity_on_move(entry);
    return 0;
}

static int swap(struct dentry *a, struct dentry *b)
{
    AUTO_FREE char *a_name = heap_strdup(a->name);
    AUTO_FREE char *b_name = heap_strdup(b->name);
    AUTO_DENTRY struct dentry *a_dir = dentry_get(a->parent);

    if (!a_name || !b_name || depart(a) || depart(b))
        return -ENOMEM;

    struct slot a_slot = vacate(a);
    struct slot b_slot = vacate(b);

    dentry_rename(a, b->parent, TAKE(b_name));
    dentry_rename(b, a_dir, TAKE(a_name));
    occupy_as_change(a, b_slot);
    occupy_as_change(b, a_slot);
    identity_on_move(a);
    identity_on_move(b);
    return 0;
}

int directory_rename(struct dentry *entry, struct dentry *dir, const char *name,
                     struct dentry *target, bool exchange)
{
    if (exchange)
        return swap(entry, target);
    return (target ? check_empty(target) : 0) ?: move(entry, dir, name);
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

static void emit_from(struct dentry *dir, struct dir_sink *sink, off_t *pos)
{
    if (*pos == POSITION_DOT && emit(sink, ".", dir, POSITION_DOT_DOT))
        *pos = POSITION_DOT_DOT;
    if (*pos == POSITION_DOT_DOT &&
        emit(sink, "..", dir->parent ? dir->parent : dir, POSITION_ENTRIES))
        *pos = POSITION_ENTRIES;
    if (*pos < POSITION_ENTRIES)
        return;

    struct dentry *entry = entry_from(dir, *pos);

    while (entry &&
           (directory_unlists(entry) || emit(sink, entry->name, entry, entry->position + 1))) {
        *pos = entry->position + 1;
        entry = RB_NEXT(entry_tree, NULL, entry);
    }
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
    emit_from(dir, sink, pos);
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
    bool ended = reached && !file->dentry->deleted;

    if (ended)
        emit_from(file->dentry, &sink, &pos);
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
            unspare(entry);
    }
    node_closed(file);
    heap_free(listing);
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
    struct listing *listing = heap_new(struct listing);

    if (!listing)
        return -ENOMEM;
    file_init(&listing->file, &listing_ops, dentry_get(dir), flags);
    node_opened(&listing->file);
    *out = &listing->file;
    return 0;
}
