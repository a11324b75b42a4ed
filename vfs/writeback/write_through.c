#include "vfs/writeback/write_through.h"

#include "base/account.h"
#include "vfs/core/freeze.h"
#include "vfs/writeback/stores.h"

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
int write_through_begin(struct dentry *dentry, off_t end)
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
static void bound_backlog(struct writeback *writeback, uint64_t used)
{
    writeback->low_water = MIN(writeback->low_water, used);
    if (!writeback->flusher ||
        used - writeback->low_water < MIN(account_limit(ACCOUNT_MEMORY) / 16, BACKLOG_MAX))
        return;
    writeback->low_water = used;
    writeback->flusher->hurry(writeback->flusher);
}

void write_through_end(struct node *node, enum edit edit, off_t start, off_t end)
{
    struct edits *edits = edits_of(node);

    if (edit == EDIT_WRITE || edit == EDIT_APPEND)
        bound_backlog(writeback_of(node), node_overlay(node)->quota.used);
    if (!edits)
        return;
    switch (edit) {
    case EDIT_WRITE:
        edits_write(edits, start, end);
        break;
    case EDIT_APPEND:
        edits->tail += end - start;
        break;
    case EDIT_TRUNCATE:
        edits_truncate(edits, end);
        break;
    case EDIT_EXTEND:
        edits->reach = MAX(edits->reach, end);
        break;
    }
}

int write_through_mkwrite(struct node *node)
{
    bound_backlog(writeback_of(node), node_overlay(node)->quota.used);
    return stores_watch(node);
}

void write_through_created(struct node *node)
{
    node->writeback->edits.joins = writeback_of(node)->flusher;
}

void write_through_recorded(struct overlay *overlay)
{
    struct flusher *flusher = overlay->writeback->flusher;

    if (flusher)
        flusher->changed(flusher);
}

int write_through_fsync(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    struct flusher *flusher = writeback_of(node)->flusher;

    node->writeback->synced = flusher;
    return flusher ? flusher->sync(flusher, entry) : 0;
}
