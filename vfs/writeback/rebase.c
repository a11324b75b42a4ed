#include "vfs/writeback/rebase.h"

#include <errno.h>
#include <string.h>

#include "vfs/core/version.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/identity.h"
#include "vfs/writeback/basis.h"
#include "vfs/writeback/spending.h"
#include "vfs/writeback/stores.h"

static bool move_host(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    struct host_file *host = NULL;
    struct stat st;

    if (!entry->parent->original || writeback_find_on_host(entry, &host, &st) || !host ||
        host->type != (node->inode.mode & S_IFMT)) {
        host_put(host);
        return false;
    }
    node_index_links(node, &st);
    identity_set_host(node, host);
    node->rebased = true;
    return true;
}

void writeback_rebase(struct dentry *entry, const struct change_receipt *receipt)
{
    struct node *node = dentry_node(entry);

    if (S_ISREG(node->inode.mode)) {
        edits_clear(&node->writeback->edits);
        node->writeback->edits.joins = false;
    }

    bool owner_is_guests = !node->host || node->chowned || node->writeback->owner_differs;
    bool was_unread = basis_awaits_read(node);

    if (!entry->is_root && !move_host(entry))
        return;
    entry->original = entry->covers_host = true;
    call_hiding(node, adopt, entry);
    basis_on_commit(entry, was_unread ? STAMP_UNSEEN : receipt->now, receipt->merged);
    if (entry->is_root && node->host)
        host_refresh(node->host);
    if (node->host && !receipt->merged && node->host->stamp == receipt->now)
        node->host_ctime = timespec_to_nanos(node->host->ctime);
    node->writeback->found_mode = node->inode.mode;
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
}

static void keep_undone(struct edits *edits, const struct change_receipt *receipt)
{
    off_t rest = edits->tail - (off_t)receipt->appended;

    edits->replaces |= receipt->error == -ESTALE;
    if (receipt->appended) {
        edits_clear(edits);
        edits->tail = rest;
    }
}

void writeback_yield(struct dentry *root, const char *path)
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

void writeback_refuse(struct dentry *entry, const struct change_receipt *receipt)
{
    struct node *node = dentry_node(entry);

    /* Its directory may have found a new place on the host, where this entry is not. */
    if (!entry->is_root && node->host && !node->hard_linked &&
        node->host->parent != dentry_node(entry->parent)->host)
        entry->original = false;
    if (S_ISREG(node->inode.mode))
        keep_undone(&node->writeback->edits, receipt);
    node->writeback->refusal = receipt->error;
    dentry_keep(entry);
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

    /* From here on, a write must come to the sentry, and so counts for the next set. */
    if (entry->inode && S_ISREG(entry->inode->mode) && dentry_node(entry)->inode.writers)
        inode_outdate(entry->inode, ASPECT_TERMS);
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
    struct host_file *host = NULL;
    struct stat st;

    if (entry->parent->original && writeback_find_on_host(entry, &host, &st) == -ENOENT)
        directory_forget(entry);
    host_put(host);
}

/* Would anything notice if the file's bytes went from memory to the host? */
static bool needs_memory(const struct dentry *entry, const struct node *node)
{
    return entry->is_root || node->inode.open_files ||
           (S_ISREG(node->inode.mode) && node->contents.mappers);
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
    node->changed = false;
}

/* A mapped file cannot leave memory. Has the host all that it is known to have there? */
static bool is_mapped_and_sent(const struct dentry *entry, const struct node *node)
{
    const struct contents *contents = &node->contents;

    return writeback_of(node)->flusher && S_ISREG(node->inode.mode) && contents->memfd &&
           contents->mappers && entry->original && node->host && !node->writeback->refusal &&
           !node->secret && !contents->stands_in && edits_are_none(&node->writeback->edits);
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
    if (is_mapped_and_sent(entry, node))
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
