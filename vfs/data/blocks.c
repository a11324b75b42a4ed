#include "vfs/data/blocks.h"

#include <errno.h>
#include <string.h>

#include "base/heap.h"
#include "vfs/core/version.h"
#include "vfs/data/spill.h"
#include "vfs/io/arena.h"

/* This much stays open to blocks that can be evicted, whatever the processes hold. */
#define EVICTABLE_MIN MIB

static struct list evictable; /* oldest first */
static uint64_t evictable_bytes;

static int compare_starts(const struct block *a, const struct block *b)
{
    return (a->start > b->start) - (a->start < b->start);
}

RB_GENERATE_INTERNAL(block_tree, block, by_start, compare_starts, __attribute__((unused)) static)

struct block *blocks_from(const struct blocks *blocks, uint64_t offset)
{
    struct block key = {.start = align_down(offset, BLOCK_BYTES)};

    return RB_NFIND(block_tree, (struct block_tree *)&blocks->tree, &key);
}

struct block *blocks_at(const struct blocks *blocks, uint64_t offset)
{
    struct block *block = blocks_from(blocks, offset);

    return block && block->start <= offset ? block : NULL;
}

/* The bits of the pages from byte `start` to byte `end` of a block; both are page-aligned. */
static uint32_t page_bits(uint64_t start, uint64_t end)
{
    return start < end ? (1u << (end / PAGE_BYTES)) - (1u << (start / PAGE_BYTES)) : 0;
}

static long read_stored(const struct block *block, struct io *to, size_t at, size_t len)
{
    static char evicted[BLOCK_BYTES];

    if (block->bytes)
        return io_put(to, block->bytes + at, len);
    return swap_in(block->slot, block->pages, evicted, at, at + len)
               ?: io_put(to, evicted + at, len);
}

long blocks_read(const struct blocks *blocks, struct io *to, uint64_t offset, size_t len)
{
    long done = 0, moved = 0;

    for (; (size_t)done < len && to->left && moved >= 0; done += MAX(moved, 0)) {
        const struct block *block = blocks_at(blocks, offset + done);
        size_t at = (offset + done) % BLOCK_BYTES;
        bool stored = block && at < block->used;
        size_t want = MIN(len - done, stored ? block->used - at : BLOCK_BYTES - at);

        moved = stored ? read_stored(block, to, at, want) : io_put_zeroes(to, want);
    }
    return done ?: moved;
}

/* ---- Between memory and the spill. ---- */

static void free_bytes(struct block *block)
{
    if (list_linked(&block->by_age))
        evictable_bytes -= block->capacity;
    list_remove(&block->by_age);
    (block->lessor ? arena_retire : arena_free)(TAKE(block->bytes));
    block->lessor = NULL;
}

/* Pages that are only reserved are written too, so that they keep their room. */
static bool evict(struct block *block)
{
    size_t len = MIN(block->capacity, (32 - __builtin_clz(block->pages)) * PAGE_BYTES);

    if (len > block->used)
        memset(block->bytes + block->used, 0, len - block->used);
    if (!(block->slot = swap_out(block->bytes, len, block->pages)))
        return false;
    if (block->lessor)
        inode_outdate(block->lessor, ASPECT_TERMS);
    free_bytes(block);
    return true;
}

static void evict_down_to(uint64_t bytes)
{
    while (evictable_bytes > bytes && evict(list_first(&evictable, struct block, by_age)))
        continue;
}

void blocks_evict_all(void)
{
    evict_down_to(0);
}

static void make_room(void)
{
    evict_down_to(spill_memory_share());
    if (evictable_bytes >= EVICTABLE_MIN && !quota_memory_fits(2 * BLOCK_BYTES))
        blocks_evict_all();
}

/* Gives it bytes in memory, at least `needed` of them. 0, -ENOSPC or -EIO. */
static int hold_in_memory(const struct blocks *blocks, struct block *block, size_t needed)
{
    size_t capacity = MAX(block->capacity, block->start ? BLOCK_BYTES : ARENA_BLOCK_MIN);

    while (capacity < needed)
        capacity *= 2;
    if (block->bytes && capacity == block->capacity)
        return 0;

    char *bytes = arena_alloc(capacity);

    if (!bytes)
        return -ENOSPC;
    if (block->slot && swap_in(block->slot, block->pages, bytes, 0, block->used)) {
        arena_free(bytes);
        return -EIO;
    }
    if (block->slot)
        swap_free(block->slot, block->pages);
    else if (block->bytes)
        memcpy(bytes, block->bytes, block->used);
    free_bytes(block);
    block->slot = 0;
    block->bytes = bytes;
    block->capacity = capacity;
    if (quota_spills(blocks->quota)) {
        list_append(&evictable, &block->by_age);
        evictable_bytes += capacity;
    }
    return 0;
}

/* ---- Changes. ---- */

static bool charge_page(struct quota *quota)
{
    if (!quota_spills(quota) || evictable_bytes >= EVICTABLE_MIN + 2 * BLOCK_BYTES ||
        quota_room(quota) < PAGE_BYTES)
        return quota_charge(quota, PAGE_BYTES);
    quota_overdraw(quota, PAGE_BYTES);
    return true;
}

/* Gives back these pages, and the block with the last of them. */
static void drop_pages(struct blocks *blocks, struct block *block, uint32_t bits)
{
    unsigned count = __builtin_popcount(block->pages & bits);

    quota_refund(blocks->quota, count * PAGE_BYTES);
    blocks->page_count -= count;
    if (block->slot)
        swap_free(block->slot, block->pages & bits);
    block->pages &= ~bits;
    if (block->pages)
        return;
    RB_REMOVE(block_tree, &blocks->tree, block);
    free_bytes(block);
    heap_free(block);
}

/* The block for `offset`, which is new or else in memory. */
static int find_for_change(struct blocks *blocks, uint64_t offset, struct block **out)
{
    make_room();

    struct block *block = *out = blocks_at(blocks, offset);

    if (block && list_linked(&block->by_age)) {
        list_remove(&block->by_age);
        list_append(&evictable, &block->by_age);
    }
    if (block)
        return hold_in_memory(blocks, block, 0);
    if (!(block = *out = heap_alloc_pageable(sizeof *block, HEAP_COLD)))
        return -ENOSPC;
    block->start = align_down(offset, BLOCK_BYTES);
    RB_INSERT(block_tree, &blocks->tree, block);
    return 0;
}

/* A write's hold on part of one block. */
struct claim {
    struct block *block;
    size_t len;     /* less than was asked for, if the block or the quota ran out */
    uint32_t added; /* the pages that were holes */
};

static int claim_pages(struct blocks *blocks, uint64_t offset, size_t len, struct claim *out)
{
    struct block *block;
    size_t start = offset % BLOCK_BYTES, end = page_down(start);
    uint32_t added = 0;
    int error = find_for_change(blocks, offset, &block);

    if (error)
        return error;
    len = MIN(len, BLOCK_BYTES - start);
    for (; end < start + len; end += PAGE_BYTES) {
        uint32_t bit = page_bits(end, end + PAGE_BYTES) & ~block->pages;

        if (bit && !charge_page(blocks->quota))
            break;
        added |= bit;
    }
    block->pages |= added;
    blocks->page_count += __builtin_popcount(added);
    end = MIN(end, start + len);
    if (end <= start || hold_in_memory(blocks, block, end)) {
        drop_pages(blocks, block, added);
        return -ENOSPC;
    }
    *out = (struct claim){.block = block, .len = end - start, .added = added};
    return 0;
}

/* A whole new block that would only push out another saves a copy by going out itself. */
static bool write_around(struct blocks *blocks, struct io *from, uint64_t offset, size_t len)
{
    if (offset % BLOCK_BYTES || len < BLOCK_BYTES || !quota_spills(blocks->quota) ||
        evictable_bytes + BLOCK_BYTES <= spill_memory_share() || blocks_at(blocks, offset) ||
        quota_total_room(blocks->quota) < BLOCK_BYTES)
        return false;

    const char *bytes = io_mirrored(from);
    AUTO_FREE struct block *block = bytes ? heap_alloc_pageable(sizeof *block, HEAP_COLD) : NULL;

    if (!block || !(block->slot = swap_out(bytes, BLOCK_BYTES, page_bits(0, BLOCK_BYTES))))
        return false;
    block->start = offset;
    block->capacity = block->used = BLOCK_BYTES;
    block->pages = page_bits(0, BLOCK_BYTES);
    blocks->page_count += BLOCK_BYTES / PAGE_BYTES;
    quota_overdraw(blocks->quota, BLOCK_BYTES);
    RB_INSERT(block_tree, &blocks->tree, block);
    block = NULL;
    io_seek(from, from->done + BLOCK_BYTES);
    return true;
}

static long write_in_block(struct blocks *blocks, struct io *from, uint64_t offset, size_t len)
{
    if (write_around(blocks, from, offset, len))
        return BLOCK_BYTES;

    struct claim claim;
    size_t at = offset % BLOCK_BYTES;
    int error = claim_pages(blocks, offset, len, &claim);

    if (error)
        return error;

    struct block *block = claim.block;

    if (at > block->used)
        memset(block->bytes + block->used, 0, at - block->used);

    const void *whole =
        claim.len == BLOCK_BYTES && claim.added ? io_take_local(from, claim.len) : NULL;
    long moved = whole ? (long)claim.len : io_get(from, block->bytes + at, claim.len);

    if (whole)
        arena_fill(block->bytes, whole, claim.len);
    if (moved > 0)
        block->used = MAX(block->used, at + moved);
    if (moved < (long)claim.len)
        drop_pages(blocks, block,
                   claim.added & page_bits(moved > 0 ? page_up(at + moved) : 0, BLOCK_BYTES));
    return moved;
}

long blocks_write(struct blocks *blocks, struct io *from, uint64_t offset, size_t len)
{
    long done = 0, moved = 0;

    while ((size_t)done < len &&
           (moved = write_in_block(blocks, from, offset + done, len - done)) > 0)
        done += moved;
    return done ?: moved;
}

int blocks_reserve(struct blocks *blocks, uint64_t start, uint64_t end)
{
    /* Refuse the hopeless at once, rather than fill the mount to find out. */
    uint64_t least = end - start - MIN(end - start, blocks->page_count * PAGE_BYTES);
    bool may_spill = quota_spills(blocks->quota) && least <= quota_total_room(blocks->quota);

    if (least && !may_spill && !quota_admits(blocks->quota, least))
        return -ENOSPC;
    while (start < end) {
        struct claim claim;
        int error = claim_pages(blocks, start, end - start, &claim);

        if (error)
            return error;
        start += claim.len;
    }
    return 0;
}

void blocks_cut(struct blocks *blocks, uint64_t start, uint64_t end)
{
    struct block *next;

    for (struct block *block = blocks_from(blocks, start); block && block->start < end;
         block = next) {
        size_t from = MAX(start, block->start) - block->start;
        size_t to = MIN(end - block->start, BLOCK_BYTES);

        next = RB_NEXT(block_tree, &blocks->tree, block);
        if (to >= block->used)
            block->used = MIN(block->used, from);
        else
            memset(block->bytes + from, 0, to - from);
        drop_pages(blocks, block, page_bits(page_up(from), page_down(to)));
    }
}

int blocks_punch(struct blocks *blocks, uint64_t start, uint64_t end)
{
    struct block *last = blocks_at(blocks, end - 1);
    int error =
        last && end - last->start < last->used ? find_for_change(blocks, end - 1, &last) : 0;

    if (!error)
        blocks_cut(blocks, start, end);
    return error;
}

void blocks_release(struct blocks *blocks)
{
    blocks_cut(blocks, 0, UINT64_MAX);
}

/* The first byte from `offset` that is in one of these pages of `block`, or the block's end. */
static uint64_t first_in_pages(const struct block *block, uint32_t bits, uint64_t offset)
{
    uint64_t from = MAX(offset, block->start);

    bits &= page_bits(page_down(from - block->start), BLOCK_BYTES);
    if (!bits)
        return block->start + BLOCK_BYTES;
    return MAX(from, block->start + __builtin_ctz(bits) * PAGE_BYTES);
}

uint64_t blocks_next_hole(const struct blocks *blocks, uint64_t offset)
{
    const struct block *block;

    while ((block = blocks_at(blocks, offset))) {
        offset = first_in_pages(block, ~block->pages, offset);
        if (offset < block->start + BLOCK_BYTES)
            break;
    }
    return offset;
}

uint64_t blocks_next_data(const struct blocks *blocks, uint64_t offset)
{
    const struct block *block;

    while ((block = blocks_from(blocks, offset))) {
        offset = first_in_pages(block, block->pages, offset);
        if (offset < block->start + BLOCK_BYTES)
            return offset;
    }
    return UINT64_MAX;
}
