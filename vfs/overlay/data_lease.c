/*
 * A file in memory is leased as its own blocks, which the guest reads in place. A
 * host file is leased as a copy of its first bytes, and beyond those as a lent descriptor.
 */
#include "vfs/overlay/data_lease.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "arch/cpu.h"
#include "base/account.h"
#include "vfs/core/caller.h"
#include "vfs/core/inotify.h"
#include "vfs/core/version.h"
#include "vfs/data/spill.h"
#include "vfs/io/arena.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/memfd.h"

/* A host file up to this size is read whole at open; of a longer one, a page for its header. */
#define WHOLE_HEAD_MAX (32 * KIB)

/* Blocks offered on each side of where a call has ended. */
#define NEARBY_BLOCKS 3

static void offer_extent(struct lease *lease, uint64_t index, const void *bytes, size_t len)
{
    struct extent extent = {.bytes = arena_ref_of(bytes), .len = len, .index = index};
    STORE_SHARED(lease->shared->extents[index % EXTENT_COUNT], extent);
}

static void offer_blocks(struct lease *lease, struct node *node, off_t reached)
{
    uint64_t last = reached / BLOCK_BYTES;
    uint64_t end = MIN(last + 1 + NEARBY_BLOCKS, EXTENT_INDEX_LIMIT);
    for (uint64_t index = last - MIN(last, NEARBY_BLOCKS);
         index < end && index * BLOCK_BYTES < (uint64_t)node->inode.size; index++) {
        struct block *block = blocks_at(&node->contents.blocks, index * BLOCK_BYTES);
        if (!block || !block->bytes)
            continue;
        block->lessor = &node->inode;
        /* A write to a hole must be charged, so the extent ends at the first. */
        offer_extent(lease, index, block->bytes,
                     MIN(block->used, __builtin_ctz(~block->pages) * PAGE_BYTES));
    }
}

static void offer_head(struct lease *lease, struct node *node)
{
    size_t size =
        (uint64_t)node->inode.size <= WHOLE_HEAD_MAX ? (size_t)node->inode.size : PAGE_BYTES;
    int fd = size ? host_descriptor(node->host) : -1;
    lease->head = fd < 0 ? NULL : arena_alloc(MAX(size, PAGE_BYTES));
    ssize_t len = lease->head ? pread(fd, lease->head, size, 0) : 0;
    if (len > 0)
        offer_extent(lease, 0, lease->head, len);
}

/* A journalled write must not fail, so growth is charged in advance, with a chunk to spare. */
#define CREDIT_BYTES        (GROWTH_BYTES + PAGE_BYTES)
#define CREDIT_MEMORY_BYTES (GROWTH_BYTES + 2 * ARENA_BLOCK_MAX)
#define CREDIT_ROOM_NEEDED  (16 * MIB)
#define CREDITS_MAX         32

bool data_lease_set_credit(struct file *file, bool wanted)
{
    static unsigned count;
    struct lease *lease = file->lease;
    if (lease->has_credit == wanted)
        return wanted;
    struct quota *quota = dentry_node(file->dentry)->contents.blocks.quota;
    if (!wanted) {
        quota_refund(quota, CREDIT_BYTES);
        account_refund(ACCOUNT_MEMORY, CREDIT_MEMORY_BYTES);
    } else if (count == CREDITS_MAX || quota_room(quota) < CREDIT_ROOM_NEEDED ||
               !quota_charge(quota, CREDIT_BYTES)) {
        return false;
    } else if (!account_charge(ACCOUNT_MEMORY, CREDIT_MEMORY_BYTES)) {
        quota_refund(quota, CREDIT_BYTES);
        return false;
    }
    const struct memfd *memfd = dentry_node(file->dentry)->contents.memfd;
    spill_refund(lease->spill_credit);
    spill_charge(lease->spill_credit = wanted && memfd && memfd->spilled ? CREDIT_BYTES : 0);
    count += wanted ? 1 : -1;
    return lease->has_credit = wanted;
}

/* A lent descriptor or a mapping would show the file without the writes that are in a journal. */
static bool may_journal_spilled(const struct file *file, struct memfd *memfd)
{
    return memfd->spilled && !memfd->mapped && !file_readable(file) &&
           spill_room() > CREDIT_ROOM_NEEDED && file->lease->renewals &&
           memfd_reserve_ahead(memfd, CREDIT_BYTES);
}

/* Is a write certain to succeed, and to be of no concern to anyone until they ask the sentry? */
static bool may_journal(const struct file *file, const struct node *node)
{
    const struct contents *contents = &node->contents;
    return file->lease->sole && node->inode.open_files == 1 && file_writable(file) &&
           !(file->flags & (O_APPEND | O_DSYNC)) && contents->copied &&
           !(contents->seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE | F_SEAL_GROW)) &&
           !node_overlay(node)->writes_through && !(node->inode.mode & (S_ISUID | S_ISGID)) &&
           node->inode.size < INT64_MAX / 2 && !inotify_watching(file->dentry) &&
           process_hooks.caller_limit(RLIMIT_FSIZE) == RLIM_INFINITY &&
           (!contents->memfd || may_journal_spilled(file, contents->memfd));
}

static uint64_t backing_id_of(const struct node *node)
{
    if (node->contents.memfd)
        return node->contents.memfd->id;
    return node->contents.copied || node->host->frozen ? 0 : node->host->id;
}

void data_lease_renew(struct file *file, off_t reached)
{
    struct lease *lease = file->lease;
    struct node *node = dentry_node(file->dentry);
    const struct contents *contents = &node->contents;
    bool opening = !lease->renewals;
    bool live = !contents->copied && contents_are_live(node);
    /* A read that reached the end is mostly followed by one that finds nothing more. */
    bool fresh =
        opening || (live && reached && reached == node->inode.size && !contents_open(node));
    if (fresh && !opening)
        node_recheck(node); /* the lease answers fstat too, which would have looked */
    if (!inode_version_stands(&node->inode, ASPECT_TERMS, LOAD_SHARED(lease->shared->terms)) ||
        (lease->head && live)) {
        memset(lease->shared->extents, 0, EXTENT_COUNT * sizeof(struct extent));
        arena_retire(TAKE(lease->head));
    }

    uint32_t rights = LEASE_SEEK | (live ? LEASE_WHILE_FRESH : 0);
    /* A read that would move the access time is the sentry's to make. */
    if (file_readable(file) && !call_writeback(node, awaits_read, node) && !access_is_news(file))
        rights |= LEASE_READ;
    data_lease_set_credit(file, false); /* there may be less room by now */
    if (data_lease_set_credit(file, may_journal(file, node))) {
        STORE_SHARED(lease->shared->growth_start, node->inode.size);
        rights |= LEASE_WRITE;
    }

    if (contents->copied && !contents->memfd && (rights & (LEASE_READ | LEASE_WRITE)))
        offer_blocks(lease, node, reached);
    if (opening && !contents->copied && (rights & LEASE_READ))
        offer_head(lease, node);
    STORE_SHARED(lease->shared->backing_id, backing_id_of(node));
    STORE_SHARED(lease->shared->seen_at, fresh ? cpu_ticks() : 0);
    lease_grant(file, rights);
}
