#include "vfs/writeback/rebase.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "vfs/host/stacked.h"
#include "vfs/overlay/identity.h"
#include "vfs/overlay/listing.h"
#include "vfs/writeback/basis.h"
#include "vfs/writeback/spending.h"
#include "vfs/writeback/stores.h"

/* Makes `entry` an original again, if the host has such a file at its path. */
static bool move_host(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    struct host_file *dir = entry->is_root ? NULL : dentry_node(entry->parent)->host;
    AUTO_HOST struct host_file *host = NULL;
    struct stat st;

    if (!dir || !entry->parent->original || stacked_lookup(dir, entry->name, &host, &st) || !host ||
        host->type != (node->inode.mode & S_IFMT))
        return entry->is_root;
    node_index_links(node, &st);
    identity_set_host(node, TAKE(host));
    node->writeback->found_mode = node->writeback->found_mode ?: st.st_mode;
    entry->original = entry->covers_host = node->rebased = true;
    return true;
}

/* The host now has `entry` as the guest does. */
static void writeback_rebase(struct dentry *entry, const struct change_receipt *receipt)
{
    struct node *node = dentry_node(entry);

    edits_clear(&node->writeback->edits);
    node->writeback->edits.joins = false;

    bool owner_is_guests = !node->host || node->chowned || node->writeback->owner_differs;
    /* A file's stamp also changes when a commit gives it a second name, or takes that away. */
    bool was_unread = node->host && basis_awaits_read(node) &&
                      !stamp_matches(node->writeback->last_read, node->host->stamp);
    mode_t mode = writeback_mode(node);

    if (!move_host(entry))
        return;
    call_hiding(node, adopt, entry);
    if (entry->is_root && node->host)
        host_refresh(node->host);

    bool is_as_written = node->host && stamp_matches(receipt->now, node->host->stamp);
    file_stamp now = is_as_written ? node->host->stamp : receipt->now;

    node->writeback->stamp_moved |= now != node->writeback->seen;
    basis_on_commit(entry, was_unread ? STAMP_UNSEEN : now, receipt->merged);
    if (is_as_written && !receipt->merged)
        node->host_ctime = timespec_to_nanos(node->host->ctime);
    node->writeback->found_mode = mode;
    node->writeback->refusal = 0;
    node->chowned = node->dated = false;
    node->writeback->owner_differs = receipt->owner_differs && owner_is_guests;
    node->writeback->written_back = true;
    if (!S_ISREG(node->inode.mode))
        return;
    /* A file that is a mount of its own cannot find the one that has replaced it. */
    node->writeback->edits.replaces &= entry->is_root;
    node->contents.stores_unseen &= node->writeback->sent_mapped;
    node->writeback->written_back = !node->contents.stores_unseen;
    node->writeback->only_mapped = node->contents.stores_unseen;
    node->writeback->has_stores = false;
}

/* The host has since written to `path` itself, so the guest's change there, if any, is dropped. */
static void writeback_yield(struct dentry *root, const char *path)
{
    char name[NAME_MAX + 1];
    struct dentry *at = root;

    for (size_t len; at && at->inode && *path == '/'; path += len) {
        len = strcspn(++path, "/");
        *(char *)mempcpy(name, path, MIN(len, NAME_MAX)) = '\0';
        at = dentry_cached(at, name);
    }
    if (at && !*path && !at->is_root && !at->mounts && !(at->inode && S_ISDIR(at->inode->mode)))
        directory_yield(at);
}

static void writeback_refuse(struct dentry *entry, const struct change_receipt *receipt)
{
    struct node *node = dentry_node(entry);
    struct edits *edits = &node->writeback->edits;
    off_t rest = edits->tail - (off_t)receipt->appended;

    /* Its directory may have found a new place on the host, where this entry is not. */
    if (!entry->is_root &&
        (receipt->begun || (node->host && !node->hard_linked &&
                            node->host->parent != dentry_node(entry->parent)->host)))
        entry->original = false;
    /* The next try goes on from what this one has left, which is no work of the host's. */
    if (receipt->begun && receipt->now != STAMP_ABSENT && move_host(entry))
        basis_on_commit(entry, receipt->now, false);
    edits->replaces |= receipt->error == -ESTALE;
    if (receipt->appended) {
        edits_clear(edits);
        edits->tail = rest;
    }
    node->writeback->refusal = receipt->error;
    dentry_keep(entry);
}

static void settle_taken(struct export *export, struct exported about,
                         const struct change_receipt *receipt)
{
    struct dentry *entry = about.entry;

    if (about.departure && (!receipt->error || receipt->begun))
        departure_free(about.departure);
    if (!entry || receipt->error)
        return;

    bool replaces = S_ISDIR(entry->inode->mode) && !entry->original && !entry->fills_gap;

    writeback_rebase(entry, receipt);
    /* What is hidden, or could not go to its new name, is still in the host's directory. */
    if (replaces && entry->original && writeback_of(dentry_node(entry))->met_refusal)
        directory_cover_host(entry);
}

static void settle_refused(struct export *export, struct exported about,
                           const struct change_receipt *receipt)
{
    char buffer[PATH_MAX];

    if (receipt->error != RECEIPT_OVERTAKEN || (about.entry && about.entry->is_root)) {
        if (about.entry && receipt->error)
            writeback_refuse(about.entry, receipt);
    } else if (about.departure) {
        writeback_yield(export->root, about.departure->path);
        departure_free(about.departure);
    } else if (about.entry && about.entry->entered) {
        writeback_yield(export->root, writeback_path(about.entry, buffer) ?: "");
    }
}

/* What is in a moved directory has still to leave its old place, if that was refused. */
static void note_refusal(struct export *export, struct exported about,
                         const struct change_receipt *receipt)
{
    struct dentry *entry = about.entry;

    writeback_of(dentry_node(export->root))->met_refusal |= receipt->error != 0;
    if (entry && export->origin_stays && entry->original &&
        (S_ISDIR(entry->inode->mode) ? !receipt->error
                                     : receipt->error && !identity_is_in_place(entry)))
        (void)!call_writeback(dentry_node(entry), depart, entry);
    if (entry || about.is_origin)
        export->origin_stays = about.is_origin && receipt->error;
}

static int settle_each(struct export *export, int receipts,
                       void (*settle)(struct export *, struct exported,
                                      const struct change_receipt *))
{
    struct change_receipt batch[256];
    const struct exported *records = (void *)export->records.data;

    for (size_t i = 0, count = export->records.len / sizeof *records; i < count; i++) {
        size_t len = MIN(count - i, ARRAY_SIZE(batch)) * sizeof *batch;

        if (i % ARRAY_SIZE(batch) == 0 &&
            pread(receipts, batch, len, (off_t)(i * sizeof *batch)) != (long)len)
            return -EIO;
        settle(export, records[i], &batch[i % ARRAY_SIZE(batch)]);
    }
    return 0;
}

/* Refusals come last, so that a file stays a change if any of its names is one. */
int export_settle(struct export *export, int receipts)
{
    int error = settle_each(export, receipts, note_refusal) ?: settle_each(export, receipts, settle_taken) ?: settle_each(export, receipts, settle_refused);

    writeback_of(dentry_node(export->root))->links_changed = false;
    writeback_of(dentry_node(export->root))->all_offered = !error;
    return error;
}

void export_release(struct export *export)
{
    const struct exported *records = (void *)export->records.data;

    for (size_t i = 0; i < export->records.len / sizeof *records; i++)
        dentry_put(records[i].entry);
    text_release(&export->records);
    writeback_of(dentry_node(export->root))->exporting = false;
}

/* The directory that an entry is, or else is in; if the host has one. */
static struct node *directory_at(const struct dentry *entry)
{
    bool is_directory = entry->inode && S_ISDIR(entry->inode->mode);
    struct node *dir = is_directory     ? dentry_node(entry)
                       : entry->is_root ? NULL
                                        : dentry_node(entry->parent);

    return dir && dir->host ? dir : NULL;
}

void writeback_before_commit(struct dentry *entry)
{
    struct node *dir = directory_at(entry);

    if (dir && !dir->writeback->quiet)
        dir->writeback->quiet = host_ctime_now(dir->host) == dir->host_ctime;
}

void writeback_after_commit(struct dentry *entry)
{
    struct node *dir = directory_at(entry);

    if (dir && dir->writeback->quiet) {
        dir->host_ctime = host_ctime_now(dir->host);
        dir->writeback->quiet = false;
    }
}

static void retire_whiteout(struct dentry *entry)
{
    struct host_file *dir = dentry_node(entry->parent)->host;
    AUTO_HOST struct host_file *host = NULL;

    if (entry->parent->original &&
        (!dir || stacked_lookup(dir, entry->name, &host, &(struct stat){0}) == -ENOENT))
        entry_detach(entry);
}

/* Would anything notice if the file's bytes went from memory to the host? */
static bool needs_memory(const struct dentry *entry, const struct node *node)
{
    return entry->is_root || node->inode.open_files ||
           (S_ISREG(node->inode.mode) && node->contents.mappers);
}

/* Such a file stays a change, or it would take the host's. */
static bool has_own_mode(const struct node *node)
{
    return writeback_mode(node) != node->inode.mode;
}

/* Lets a file that is in use show what others write. Its name on the host may go at any time. */
static void follow_host(struct dentry *entry, struct node *node)
{
    struct contents *contents = &node->contents;

    if (!writeback_of(node)->flusher || !node->changed || node->writeback->edits.replaces ||
        (contents->memfd && contents->mappers) || node->contents.stands_in)
        return;
    host_pin(node->host);
    if (entry->is_root)
        host_refresh(node->host);
    else if (!node->host->pinned)
        return;
    spending_shed(node);
    node->changed = has_own_mode(node);
}

void writeback_retire(struct dentry *entry)
{
    if (!entry->inode) {
        retire_whiteout(entry);
        return;
    }

    struct node *node = dentry_node(entry);
    bool is_directory = S_ISDIR(node->inode.mode);

    if (!writeback_can_send(node) && !node->secret) {
        list_remove(&entry->link); /* it stays pinned, since only memory has it */
        return;
    }
    if (S_ISREG(node->inode.mode) && node->contents.stores_unseen)
        writeback_of(node)->all_offered = false;
    if (stores_may_follow(entry))
        stores_follow_host(node);
    if (!entry->original || node->secret || writeback_differs(entry))
        return;
    identity_settle(entry);
    if (!is_directory && needs_memory(entry, node)) {
        if (S_ISREG(node->inode.mode) && node->writeback->written_back)
            follow_host(entry, node);
        return;
    }
    if (S_ISREG(node->inode.mode) && node->contents.copied)
        spending_shed(node);
    if (has_own_mode(node))
        return;
    if (node->host && !node->hard_linked)
        host_unpin(node->host);
    if (node->kept)
        inode_put(&node->inode);
    node->changed = node->kept = false;
    list_remove(&entry->link);
    /* These stay pinned: a directory for its number, a file for what only the sandbox knows. */
    if (is_directory || node->writeback->owner_differs || !list_empty(&node->xattrs) ||
        (S_ISREG(node->inode.mode) && node->writeback->spent))
        return;
    entry->pinned = entry->precious = false;
    dentry_put(entry);
}
