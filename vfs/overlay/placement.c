#include "vfs/overlay/placement.h"

#include <errno.h>

#include "vfs/core/version.h"
#include "vfs/data/copy.h"
#include "vfs/data/spill.h"
#include "vfs/overlay/memfd.h"

/* How many memfds are tried, to free one descriptor. */
#define RETIRE_TRIES 4

#define LARGE_BYTES MIN(spill_memory_share(), 64 * MIB)

static bool may_have_spill_file(const struct node *node)
{
    return quota_spills(&node_overlay(node)->quota) && spill_settings.can_execute;
}

/* A spill file cannot overflow into memory as blocks do, so it must not be the smaller of the two.
 */
static bool spill_is_roomier(void)
{
    return spill_room() > quota_memory_room();
}

/* What is written through is soon dropped again. */
bool placement_is_large(const struct node *node, uint64_t bytes)
{
    return bytes > LARGE_BYTES && may_have_spill_file(node) &&
           !node_overlay(node)->writes_through && spill_is_roomier();
}

/* Moves a file that is no longer mapped back to blocks. */
static bool retire(struct memfd *memfd)
{
    struct node *node = memfd->owner;

    spill_flush();
    if (descriptor_copy(memfd->fd, &node->contents.blocks, node->inode.size) < 0)
        return false;
    inode_outdate_both(&node->inode);
    memfd_free(TAKE(node->contents.memfd));
    return true;
}

static void retire_down_to(uint64_t bytes)
{
    for (struct memfd *idle; memfds_spillable_bytes() > bytes && (idle = memfd_idle_in_memory());)
        if (!retire(idle))
            break;
}

static int leave_blocks(struct node *node, bool spilled)
{
    struct contents *contents = &node->contents;

    for (int i = 0; i < RETIRE_TRIES; i++) {
        struct memfd *surplus = memfd_surplus();

        if (!surplus || (surplus->charged <= LARGE_BYTES && retire(surplus)))
            break;
    }
    inode_outdate_both(&node->inode);

    int error =
        underlay_absorb(&contents->under, &contents->blocks)
            ?: memfd_from_blocks(&contents->blocks, node->inode.size, spilled, &contents->memfd);

    if (error)
        return error;
    contents->memfd->owner = node;
    memfd_set_mapped(contents->memfd, contents->mappers);
    if (!node->inode.writers)
        memfd_trim(contents->memfd);
    return memfd_seal(contents->memfd, contents->seals);
}

/* The sentry does not see munmap, so it asks. */
static void leave_memfd(struct node *node)
{
    if (node->contents.mappers)
        quota_hooks.recheck(node);
    if (node->contents.mappers)
        return;
    inode_outdate_both(&node->inode);
    memfd_spill(node->contents.memfd);
}

static bool doubles(uint64_t before, uint64_t after)
{
    return (before ^ after) > before;
}

/* A move that has failed is tried again when the file has doubled, so all tries take linear time.
 */
void placement_grow(struct node *node, uint64_t bytes)
{
    struct memfd *memfd = node->contents.memfd;
    uint64_t held = memfd ? memfd->charged : node->contents.blocks.page_count * PAGE_BYTES;
    bool is_due = held <= LARGE_BYTES || doubles(held, held + bytes);

    if (memfd && memfd->spilled)
        return;
    if (is_due && placement_is_large(node, held + bytes)) {
        if (memfd)
            leave_memfd(node);
        else
            leave_blocks(node, true);
    } else if (memfd && doubles(held, held + bytes)) {
        retire_down_to(spill_memory_share());
    }
}

static bool fits_in_memfd(const struct node *node)
{
    uint64_t size = node->inode.size, share = spill_memory_share();

    if (!spill_is_roomier() &&
        quota_memory_fits(MIN(size, quota_disk_room(node->contents.blocks.quota))))
        return true;
    if (size > share || node->contents.expects_growth)
        return false;
    retire_down_to(share - size);
    return memfds_spillable_bytes() <= share - size && quota_memory_fits(size);
}

/*
 * A database maps all that it may ever need; or, as SQLite does, maps only to read what it adds
 * with write, and follows the file with mremap, which the sentry does not see.
 */
void placement_expect(struct node *node, uint64_t end, bool takes_stores)
{
    struct memfd *memfd = node->contents.memfd;
    bool may_grow = end > spill_memory_share() || (!takes_stores && node->inode.writers);

    node->contents.expects_growth = may_grow && may_have_spill_file(node);
    if (node->contents.expects_growth && memfd && !memfd->spilled && spill_is_roomier())
        leave_memfd(node);
}

int placement_own_file(struct node *node)
{
    if (!may_have_spill_file(node) || fits_in_memfd(node))
        return leave_blocks(node, false);
    if (leave_blocks(node, true) == 0)
        return 0;
    /* Better refused now than killed by a store. */
    if (spill_error() == ENOSPC && !quota_memory_fits(node->inode.size))
        return -ENOSPC;
    return leave_blocks(node, false);
}

bool placement_may_spill(const struct node *node, const void *unused)
{
    const struct memfd *memfd = S_ISREG(node->inode.mode) ? node->contents.memfd : NULL;

    return memfd && !memfd->spilled && quota_spills(memfd->quota);
}

void placement_spill_all(void)
{
    blocks_evict_all();
    retire_down_to(0);
    blocks_evict_all();
}
