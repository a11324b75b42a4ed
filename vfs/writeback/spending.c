#include "vfs/writeback/spending.h"

#include "base/account.h"
#include "vfs/overlay/contents.h"
#include "vfs/writeback/stores.h"

static bool is_counted(const struct node *node)
{
    return writeback_of(node)->flusher && quota_disk_is_given;
}

/* The charge only ever rises by what has just been refunded, so it always fits. */
static void set_spent(struct node_writeback *state, uint64_t bytes)
{
    account_refund(ACCOUNT_DISK, state->spent);
    state->spent = account_charge(ACCOUNT_DISK, bytes) ? bytes : 0;
}

static uint64_t growth_to(const struct node_writeback *state, uint64_t size)
{
    return page_up(size) - MIN(page_up(size), state->found_size);
}

void spending_begin(struct node *node, off_t keep)
{
    struct node_writeback *state = node->writeback;

    if (!is_counted(node))
        return;
    if (!node->contents.copied && !state->spent)
        state->found_size = page_up(MIN(node->inode.size, node->host->blocks * S_BLKSIZE));

    /* A small file is about to be copied whole, and counted there. */
    bool is_copied_whole =
        !node->contents.copied && MIN(keep, node->inode.size) < (off_t)UNDERLAY_MIN;

    set_spent(state, is_copied_whole ? 0 : MIN(state->spent, growth_to(state, keep)));
}

void spending_shed(struct node *node)
{
    struct node_writeback *state = node->writeback;
    uint64_t before = account_used(ACCOUNT_DISK);

    contents_shed(node);
    edits_clear(&state->edits);
    stores_release(node);
    if (is_counted(node))
        set_spent(state, MIN(state->spent + before - account_used(ACCOUNT_DISK),
                             growth_to(state, node->inode.size)));
}

void spending_end(struct node *node)
{
    set_spent(node->writeback, 0);
}
