#include "vfs/writeback/spending.h"

#include "base/account.h"
#include "vfs/overlay/contents.h"

static bool is_counted(const struct node *node)
{
    return node_layer(node)->follower && account_limit(ACCOUNT_DISK) != UINT64_MAX;
}

/* The charge only ever rises by what has just been refunded, so it always fits. */
static void set_spent(struct contents *contents, uint64_t bytes)
{
    account_refund(ACCOUNT_DISK, contents->spent);
    contents->spent = account_charge(ACCOUNT_DISK, bytes) ? bytes : 0;
}

static uint64_t growth_to(const struct contents *contents, uint64_t size)
{
    return page_up(size) - MIN(page_up(size), contents->found_size);
}

void spending_begin(struct node *node, off_t keep)
{
    struct contents *contents = &node->contents;

    if (!is_counted(node))
        return;
    if (!contents->copied && !contents->spent)
        contents->found_size = page_up(MIN(node->inode.size, node->host->blocks * S_BLKSIZE));

    /* A small file is about to be copied whole, and counted there. */
    bool is_copied_whole = !contents->copied && MIN(keep, node->inode.size) < (off_t)UNDERLAY_MIN;

    set_spent(contents, is_copied_whole ? 0 : MIN(contents->spent, growth_to(contents, keep)));
}

void spending_shed(struct node *node)
{
    struct contents *contents = &node->contents;
    uint64_t before = account_used(ACCOUNT_DISK);

    contents_shed(node);
    if (is_counted(node))
        set_spent(contents, MIN(contents->spent + before - account_used(ACCOUNT_DISK),
                                growth_to(contents, node->inode.size)));
}

void spending_end(struct node *node)
{
    set_spent(&node->contents, 0);
}
