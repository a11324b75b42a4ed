/*
 * A file in memory is leased as its own blocks, which the guest reads in place. A
 * host file is leased as a copy of its first bytes, and beyond those as a lent descriptor.
 */
#include "vfs/overlay/data_lease.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/account.h"
#include "vfs/core/caller.h"
#include "vfs/core/inotify.h"
#include "vfs/core/version.h"
#include "vfs/io/arena.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/memfd.h"

/* A host file up to the first size is read whole at open; of a longer one, only enough for a
 * header. */
#define WHOLE_HEAD_MAX (32 * KIB)
#define SHORT_HEAD     PAGE_BYTES

/* Blocks offered beyond those that a call has touched, and the calls before a larger table pays. */
#define READ_AHEAD_BLOCKS 3
#define BUSY_RENEWALS     4

static struct extent *extents_of(const struct lease *lease)
{
    return lease->extents ?: lease->shared->first_extents;
}

static void use_table(struct lease *lease, struct extent *extents, size_t count)
{
    arena_retire(lease->extents);
    lease->extents = extents;
    lease->extent_count = count;
    memset(extents_of(lease), 0, count * sizeof *extents);
    struct extent_table table = {arena_ref_of(extents_of(lease)), count};
    STORE_SHARED(lease->shared->table, table);
}

static void offer_extent(struct lease *lease, uint64_t index, const void *bytes, size_t len)
{
    struct extent extent = {.bytes = arena_ref_of(bytes), .len = len, .index = index};
    STORE_SHARED(extents_of(lease)[index & (lease->extent_count - 1)], extent);
}

static void fit_table(struct lease *lease, uint64_t size)
{
    size_t count = lease->extent_count;
    while (count < EXTENT_INDEX_LIMIT && count * EXTENT_BYTES < size)
        count *= 2;
    if (count == lease->extent_count || lease->renewals < BUSY_RENEWALS + count / 512)
        return;
    struct extent *extents = arena_alloc(count * sizeof *extents);
    if (extents)
        use_table(lease, extents, count);
    lease->renewals = 0;
}

static void offer_blocks(struct lease *lease, const struct node *node, struct lease_hint hint)
{
    fit_table(lease, node->inode.size);
    uint64_t last = (hint.offset + hint.len) / BLOCK_BYTES;
    uint64_t first = MAX((uint64_t)hint.offset / BLOCK_BYTES, last - MIN(last, READ_AHEAD_BLOCKS));
    uint64_t end =
        MIN(MIN(last + 1 + READ_AHEAD_BLOCKS, first + lease->extent_count), EXTENT_INDEX_LIMIT);
    for (uint64_t index = first; index < end && index * BLOCK_BYTES < (uint64_t)node->inode.size;
         index++) {
        const struct block *block = blocks_at(&node->contents.blocks, index * BLOCK_BYTES);
        /* A write to a hole must be charged, so the extent ends at the first. */
        if (block)
            offer_extent(lease, index, block->bytes,
                         MIN(block->used, __builtin_ctz(~block->pages) * PAGE_BYTES));
    }
}

static void offer_head(struct lease *lease, struct node *node)
{
    size_t size =
        (uint64_t)node->inode.size <= WHOLE_HEAD_MAX ? (size_t)node->inode.size : SHORT_HEAD;
    int fd = size ? host_descriptor(node->host) : -1;
    lease->head = fd < 0 ? NULL : arena_alloc(MAX(size, PAGE_BYTES));
    ssize_t len = lease->head ? pread(fd, lease->head, size, 0) : 0;
    if (len > 0)
        offer_extent(lease, 0, lease->head, len);
}

static void await_stamps(struct lease *lease, struct node *node)
{
    if (list_linked(&lease->stamping_link))
        return;
    list_append(&node->contents.stamping_leases, &lease->stamping_link);
    lease->granted = moment_now();
}

/* A write in a journal must not fail, so growth is charged for in advance, with a chunk to spare.
 */
#define CREDIT_BYTES        (GROWTH_BYTES + PAGE_BYTES)
#define CREDIT_MEMORY_BYTES (2 * ARENA_BLOCK_MAX)
#define CREDIT_ROOM_NEEDED  (16 * MIB)
#define CREDITS_MAX         32

static unsigned credit_count;

bool data_lease_refund(struct file *file)
{
    if (!file->lease || !file->lease->has_credit)
        return false;
    quota_refund(dentry_node(file->dentry)->contents.blocks.quota, CREDIT_BYTES);
    account_refund(ACCOUNT_MEMORY, CREDIT_MEMORY_BYTES);
    file->lease->has_credit = false;
    credit_count--;
    return true;
}

static bool take_credit(struct file *file)
{
    struct quota *quota = dentry_node(file->dentry)->contents.blocks.quota;
    if (credit_count == CREDITS_MAX || quota_room(quota) < CREDIT_ROOM_NEEDED ||
        !quota_charge(quota, CREDIT_BYTES))
        return false;
    if (!account_charge(ACCOUNT_MEMORY, CREDIT_MEMORY_BYTES)) {
        quota_refund(quota, CREDIT_BYTES);
        return false;
    }
    credit_count++;
    return file->lease->has_credit = true;
}

void data_lease_recharge(struct file *file)
{
    if (!take_credit(file))
        inode_outdate(file_inode(file), ASPECT_TERMS);
}

/* Is a write certain to succeed, and to be of no concern to anyone until they ask the sentry? */
static bool may_journal(const struct file *file, const struct node *node)
{
    const struct contents *contents = &node->contents;
    return file->lease->sole && node->inode.open_files == 1 && file_writable(file) &&
           !(file->flags & (O_APPEND | O_DSYNC)) && contents->copied && !contents->memfd &&
           !(contents->seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE | F_SEAL_GROW)) &&
           !node_overlay(node)->writes_through && !(node->inode.mode & (S_ISUID | S_ISGID)) &&
           node->inode.size < INT64_MAX / 2 && !inotify_watching(file->dentry) &&
           process_hooks.caller_limit(RLIMIT_FSIZE) == RLIM_INFINITY;
}

static bool is_live(const struct node *node)
{
    return !node->contents.copied && contents_are_live(node);
}

/* A read that reached the end is mostly followed by one that finds nothing more. */
static bool confirm_end(struct node *node, struct lease_hint hint)
{
    return is_live(node) && hint.len && hint.offset + hint.len == (uint64_t)node->inode.size &&
           contents_open(node) == 0;
}

static uint64_t backing_id_of(const struct node *node)
{
    if (node->contents.memfd)
        return node->contents.memfd->id;
    return node->contents.copied || node->host->frozen ? 0 : node->host->id;
}

void data_lease_renew(struct file *file, struct lease_hint hint)
{
    struct lease *lease = file->lease;
    struct node *node = dentry_node(file->dentry);
    const struct contents *contents = &node->contents;
    bool opening = !lease->extent_count;
    bool fresh = opening || confirm_end(node, hint);
    if (lease_terms_lapsed(lease, &node->inode) || (lease->head && is_live(node))) {
        use_table(lease, NULL, ARRAY_SIZE(lease->shared->first_extents));
        arena_retire(TAKE(lease->head));
    }

    uint32_t rights = LEASE_SEEK | (is_live(node) ? LEASE_WHILE_FRESH : 0);
    if (file_readable(file) && !call_writeback(node, awaits_read, node))
        rights |= LEASE_READ | (access_is_news(file) ? LEASE_NOTE_READ : 0);
    if (rights & LEASE_NOTE_READ)
        await_stamps(lease, node);
    data_lease_refund(file);
    if (may_journal(file, node) && take_credit(file)) {
        STORE_SHARED(lease->shared->growth_start, node->inode.size);
        rights |= LEASE_WRITE;
    }

    if (contents->copied && !contents->memfd && (rights & (LEASE_READ | LEASE_WRITE)))
        offer_blocks(lease, node, hint);
    if (opening && !contents->copied && (rights & LEASE_READ))
        offer_head(lease, node);
    STORE_SHARED(lease->shared->backing_id, backing_id_of(node));
    STORE_SHARED(lease->shared->seen_at, fresh ? __builtin_ia32_rdtsc() : 0);
    lease_grant(file, rights);
}

void data_leases_settle(struct node *node)
{
    list_for_each(lease, &node->contents.stamping_leases, struct lease, stamping_link) {
        uint64_t *stamp = &lease->shared->read_at;
        uint64_t ticks = LOAD_SHARED(*stamp) ? SWAP_SHARED(*stamp, 0) : 0;
        if (ticks && access_is_news(lease->file))
            node->inode.atime = nanos_to_timespec(time_at_ticks(lease->granted, ticks));
    }
}
