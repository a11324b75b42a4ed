/* The operations by which an overlay tells of its changes (vfs/overlay/hooks.h). */
#include "vfs/writeback/writeback.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/account.h"
#include "base/heap.h"
#include "vfs/core/freeze.h"
#include "vfs/host/stacked.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/identity.h"
#include "vfs/writeback/basis.h"
#include "vfs/writeback/home.h"
#include "vfs/writeback/shared_git.h"
#include "vfs/writeback/spending.h"
#include "vfs/writeback/stores.h"

static struct hash_table departures; /* of all shares */

char *writeback_path(const struct dentry *entry, char buffer[PATH_MAX])
{
    char *start = buffer + PATH_MAX - 1;

    for (*start = '\0'; start && !entry->is_root; entry = entry->parent)
        start = prepend_name(buffer, start, entry->name);
    return start;
}

char *writeback_origin(const struct dentry *entry, char buffer[PATH_MAX])
{
    const struct host_file *dir = entry->is_root ? NULL : dentry_node(entry->parent)->host;

    if (!dir)
        return writeback_path(entry, buffer);
    buffer[PATH_MAX - 1] = '\0';

    char *start =
        host_prepend_path(buffer, prepend_name(buffer, buffer + PATH_MAX - 1, entry->name), &dir);

    return dir->grafted_at ? prepend(buffer, start, dir->grafted_at) : start;
}

bool writeback_can_send(const struct node *node)
{
    mode_t mode = node->inode.mode;

    return !node->secret && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) ||
                             (S_ISFIFO(mode) && writeback_of(node)->sends_fifos));
}

mode_t writeback_mode(const struct node *node)
{
    const struct host_mount *host = &node_overlay(node)->host;
    const struct writeback *writeback = writeback_of(node);
    mode_t mode = node->inode.mode, needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;

    if (!writeback->flusher || host->host_uid == 0 || (writeback->is_ending && !host->is_home))
        return mode;
    return mode | (node->host ? needed & node->writeback->found_mode : needed);
}

bool writeback_differs(const struct dentry *entry)
{
    struct node *node = entry->inode ? dentry_node(entry) : NULL;

    if (!node || !writeback_can_send(node))
        return false;
    if (!entry->original)
        return true;
    inode_refresh(&node->inode);
    if (writeback_mode(node) != node->writeback->found_mode &&
        (node->changed || S_ISDIR(node->inode.mode)))
        return true;
    if (S_ISDIR(node->inode.mode)) /* in a home, its times show a lock to be alive */
        return node->chowned || (node->dated && node_overlay(node)->host.is_home);
    return node->changed && !node->writeback->written_back;
}

uint64_t origin_key(const struct overlay *overlay, const char *origin)
{
    return hash_bytes(origin, strlen(origin), (uintptr_t)overlay);
}

struct departure *writeback_departure(const struct dentry *entry)
{
    const struct overlay *overlay =
        node_overlay(dentry_node(entry->is_root ? entry : entry->parent));
    char buffer[PATH_MAX];
    const char *origin =
        list_empty(&overlay->writeback->departures) ? NULL : writeback_origin(entry, buffer);

    return origin
               ? hash_lookup(&departures, origin_key(overlay, origin), struct departure, by_origin)
               : NULL;
}

/* Is this the very file that left, under its only name? */
static bool is_back(const struct dentry *entry, const struct departure *departure)
{
    const struct node *node = dentry_node(entry);

    return S_ISREG(node->inode.mode) && node->inode.nlink == 1 && !node->hard_linked &&
           identity_is_at_origin(entry) && !writeback_of(node)->exporting &&
           departure == list_first(&node->writeback->departures, struct departure, of_node);
}

static void arrive(struct dentry *entry)
{
    struct departure *departure =
        entry->covers_host && !S_ISDIR(entry->inode->mode) ? writeback_departure(entry) : NULL;

    if (departure && is_back(entry, departure)) {
        departure_free(departure);
        entry->original = true;
    } else if (departure) {
        departure->ctime = 0;
    }
}

struct host_file *writeback_find_on_host(const struct dentry *entry)
{
    struct host_file *dir = dentry_node(entry->parent)->host, *found = NULL;

    return dir && stacked_lookup(dir, entry->name, &found, &(struct stat){0}) == 0 ? found : NULL;
}

static int depart(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    struct overlay *overlay = node_overlay(node);

    node->writeback->edits.joins = false;
    if (!entry->original)
        return 0;

    char buffer[PATH_MAX];
    const char *path = writeback_origin(entry, buffer);
    size_t size = strlen(path ?: entry->name) + 1;
    struct departure *departure = heap_alloc(sizeof *departure + size);

    if (!departure)
        return -ENOMEM;
    if (S_ISREG(node->inode.mode) && node->inode.open_files &&
        (!node->contents.copied || node->hard_linked))
        host_pin(node->host);
    basis_on_depart(entry);
    departure->mode = node->writeback->found_mode;
    departure->ino = node->host ? node->host->ino : 0;

    /* On the host, a link's names may have become two files. */
    bool may_differ = writeback_of(node)->flusher && S_ISLNK(node->inode.mode) && node->rebased;
    AUTO_HOST struct host_file *link = may_differ ? writeback_find_on_host(entry) : NULL;

    departure->seen = link ? link->stamp : node->writeback->seen;
    memcpy(departure->path, path ?: entry->name, size);
    if (node->host && (S_ISDIR(node->inode.mode) || !node->changed))
        departure->ctime = timespec_to_nanos(node->host->ctime);
    hash_insert(&departures, &departure->by_origin, origin_key(overlay, departure->path));
    list_append(&overlay->writeback->departures, &departure->link);
    list_append(&node->writeback->departures, &departure->of_node);
    node->writeback->name_departed = node->hard_linked;
    entry->original = false;
    overlay_record(overlay, entry);
    /* To remove a synced journal, or to rename a synced draft, is how programs commit. */
    if (node->writeback->synced)
        overlay->writeback->flusher->hurry(overlay->writeback->flusher);
    return 0;
}

/* A file of the guest's own then counts as the host's that was moved, and edited. */
static void inherit(struct node *heir, struct node *moved)
{
    if (!writeback_of(heir)->merges || heir->host || !list_empty(&heir->writeback->departures) ||
        !S_ISREG(heir->inode.mode) || !S_ISREG(moved->inode.mode) || moved->hard_linked ||
        moved->secret || moved->inode.nlink != 1)
        return;
    list_for_each(departure, &moved->writeback->departures, struct departure, of_node) {
        list_remove(&departure->of_node);
        list_append(&heir->writeback->departures, &departure->of_node);
        heir->writeback->seen = departure->seen;
    }
}

static struct node_writeback *alloc(void)
{
    struct node_writeback *state = heap_alloc_pageable(sizeof *state, HEAP_COLD);

    if (state)
        state->seen = state->last_read = STAMP_UNSEEN;
    return state;
}

static void release(struct node *node)
{
    list_for_each(departure, &node->writeback->departures, struct departure, of_node)
        list_remove(&departure->of_node);
    spending_end(node);
    edits_clear(&node->writeback->edits);
    stores_release(node);
    heap_free(node->writeback);
}

static void restat(struct node *node, const struct stat *st)
{
    node->writeback->found_mode = st->st_mode;
    if (S_ISDIR(st->st_mode))
        node->writeback->seen = stamp_of(st);
}

static void join(struct node *node, const struct node *found)
{
    node->writeback->seen = found->writeback->seen;
    node->writeback->found_mode = found->inode.mode;
}

static void dirty(struct node *node, bool under_all_names)
{
    node->writeback->written_back = node->writeback->only_mapped = false;
    writeback_of(node)->all_offered = false;
    if (under_all_names && node->hard_linked && node->inode.nlink && !node->secret)
        writeback_of(node)->links_changed = true;
}

static int open_to_read(struct dentry *entry)
{
    basis_on_open(entry);
    return git_update_index(entry);
}

static void copy_up(struct dentry *entry, off_t keep, bool appends)
{
    basis_on_write(entry, appends);
    spending_begin(dentry_node(entry), keep);
}

void departure_free(struct departure *departure)
{
    hash_remove(&departures, &departure->by_origin);
    list_remove(&departure->link);
    list_remove(&departure->of_node);
    heap_free(departure);
}

/* If its file was read by a name that has left, this one takes over. */
static void revalidate(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    bool is_due = unlikely(node->writeback->name_departed) && entry->original && !entry->is_root;
    AUTO_HOST struct host_file *host = is_due ? writeback_find_on_host(entry) : NULL;

    if (host_is_same(host, node->host)) {
        identity_set_host(node, TAKE(host));
        node->writeback->name_departed = false;
    }
}

/* ---- These matter only on a share that is written through. ---- */

#define BACKLOG_MAX (8 * MIB)

/* NULL unless the file may be sent to the host as edits. */
static struct edits *edits_of(struct node *node)
{
    return writeback_of(node)->flusher && (node->host || node->writeback->edits.joins)
               ? &node->writeback->edits
               : NULL;
}

/*
 * Comes before a change at offsets up to `end`. Only the host knows where an appended tail will
 * lie, so one that is in the way goes first. If the host refuses it, it stays where it is here.
 */
static int write_begin(struct dentry *dentry, off_t end)
{
    struct node *node = dentry_node(dentry);
    struct edits *edits = edits_of(node);

    if (!edits || node->inode.fs->frozen)
        return inode_await_thaw(&node->inode);
    if (edits->tail && end > node->inode.size - edits->tail) {
        struct flusher *flusher = writeback_of(node)->flusher;
        int error = (dentry->deleted ? 0 : flusher->flush(flusher)) ?: edits_prepare();

        if (error)
            return error;
        edits_write(edits, node->inode.size - edits->tail, node->inode.size);
        edits->tail = 0;
    }
    return edits_prepare();
}

/* A writer waits for the host, as it would for a disk, rather than fill the sandbox's memory. */
static void bound_backlog(const struct node *node)
{
    struct writeback *writeback = writeback_of(node);
    uint64_t used = node_overlay(node)->quota.used;

    writeback->low_water = MIN(writeback->low_water, used);
    if (!writeback->flusher ||
        used - writeback->low_water < MIN(account_limit(ACCOUNT_MEMORY) / 16, BACKLOG_MAX))
        return;
    writeback->low_water = used;
    writeback->flusher->hurry(writeback->flusher);
}

static void write_end(struct node *node, enum edit edit, off_t start, off_t end)
{
    struct edits *edits = edits_of(node);

    if (edit == EDIT_WRITE || edit == EDIT_APPEND)
        bound_backlog(node);
    if (!edits)
        return;
    if (edit == EDIT_WRITE)
        edits_write(edits, start, end);
    else if (edit == EDIT_APPEND)
        edits->tail += end - start;
    else if (edit == EDIT_TRUNCATE)
        edits_truncate(edits, end);
    else
        edits->reach = MAX(edits->reach, end);
}

static int mkwrite(struct node *node)
{
    bound_backlog(node);
    return stores_watch(node);
}

static void created(struct node *node)
{
    node->writeback->edits.joins = writeback_of(node)->flusher;
}

static void recorded(struct overlay *overlay)
{
    struct flusher *flusher = overlay->writeback->flusher;

    if (flusher)
        flusher->changed(flusher);
}

static int sync_entry(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    struct flusher *flusher = writeback_of(node)->flusher;

    node->writeback->synced = flusher;
    return flusher ? flusher->sync(flusher, entry) : 0;
}

static const struct writeback_ops writeback_ops = {
    .alloc = alloc,
    .release = release,
    .admit = basis_on_admit,
    .revalidate = revalidate,
    .restat = restat,
    .join = join,
    .yields = git_is_store,
    .lift_whiteout = git_lift_whiteout,
    .directory_changed = git_restore_whiteouts,
    .open = open_to_read,
    .read = basis_on_read,
    .awaits_read = basis_awaits_read,
    .saw = basis_on_sight,
    .dirty = dirty,
    .recorded = recorded,
    .names_begin = home_names_begin,
    .created = created,
    .depart = depart,
    .arrive = arrive,
    .inherit = inherit,
    .write_begin = write_begin,
    .copy_up = copy_up,
    .write_end = write_end,
    .mkwrite = mkwrite,
    .fsync = sync_entry,
};

/* A node from before the start is taken to be as the host has it. */
static int track(struct node *node, bool is_top)
{
    mode_t mode = node->inode.mode;

    if (!(node->writeback = alloc()))
        return -ENOMEM;
    node->writeback->found_mode = mode;
    if (S_ISDIR(mode))
        node->writeback->seen = stamp_of_directory(mode);
    else if (node->host && (is_top || (S_ISLNK(mode) ? !!node->target : node->contents.stands_in)))
        basis_on_sight(node);
    return 0;
}

int writeback_start(struct writeback *writeback, struct dentry *root)
{
    struct overlay *overlay = node_overlay(dentry_node(root));

    overlay->writeback_ops = &writeback_ops;
    overlay->writeback = writeback;
    overlay->writes_through = writeback->flusher;
    writeback->shared_at = time_real();
    root->original = true;
    for (struct dentry *at = root; at;) {
        if (at->inode && !dentry_node(at)->writeback && track(dentry_node(at), at == root))
            return -ENOMEM;
        at = directory_next_below(root, at, at->inode && S_ISDIR(at->inode->mode));
    }
    return 0;
}
