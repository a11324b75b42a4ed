#include "vfs/data/blocks.h"

#include <errno.h>
#include <string.h>

#include "base/heap.h"
#include "vfs/io/arena.h"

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

long blocks_read(const struct blocks *blocks, struct io *to, uint64_t offset, size_t len)
{
    long done = 0, moved = 0;

    for (; (size_t)done < len && to->left && moved >= 0; done += MAX(moved, 0)) {
        const struct block *block = blocks_at(blocks, offset + done);
        size_t at = (offset + done) % BLOCK_BYTES;
        bool stored = block && at < block->used;
        size_t want = MIN(len - done, stored ? block->used - at : BLOCK_BYTES - at);

        moved = stored ? io_put(to, block->bytes + at, want) : io_put_zeroes(to, want);
    }
    return done ?: moved;
}

/* Gives back these pages, and the block with the last of them. */
static void drop_pages(struct blocks *blocks, struct block *block, uint32_t bits)
{
    unsigned count = __builtin_popcount(block->pages & bits);

    quota_refund(blocks->quota, count * PAGE_BYTES);
    blocks->page_count -= count;
    block->pages &= ~bits;
    if (block->pages)
        return;
    RB_REMOVE(block_tree, &blocks->tree, block);
    arena_retire(block->bytes);
    heap_free(block);
}

static bool widen(struct block *block, size_t needed)
{
    size_t capacity = block->start ? BLOCK_BYTES : ARENA_BLOCK_MIN;

    while (capacity < needed)
        capacity *= 2;

    char *bytes = arena_alloc(capacity);

    if (!bytes)
        return false;
    if (block->used)
        memcpy(bytes, block->bytes, block->used);
    arena_retire(block->bytes);
    block->bytes = bytes;
    block->capacity = capacity;
    return true;
}

/* A write's hold on part of one block. */
struct claim {
    struct block *block;
    size_t len;     /* less than was asked for, if the block or the quota ran out */
    uint32_t added; /* the pages that were holes */
};

static bool claim_pages(struct blocks *blocks, uint64_t offset, size_t len, struct claim *out)
{
    struct block *block = blocks_at(blocks, offset);
    size_t start = offset % BLOCK_BYTES, end = page_down(start);
    uint32_t added = 0;

    if (!block) {
        if (!(block = heap_new(struct block)))
            return false;
        block->start = offset - start;
        RB_INSERT(block_tree, &blocks->tree, block);
    }
    len = MIN(len, BLOCK_BYTES - start);
    for (; end < start + len; end += PAGE_BYTES) {
        uint32_t bit = page_bits(end, end + PAGE_BYTES) & ~block->pages;

        if (bit && !quota_charge(blocks->quota, PAGE_BYTES))
            break;
        added |= bit;
    }
    block->pages |= added;
    blocks->page_count += __builtin_popcount(added);
    end = MIN(end, start + len);
    if (end <= start || (end > block->capacity && !widen(block, end))) {
        drop_pages(blocks, block, added);
        return false;
    }
    *out = (struct claim){.block = block, .len = end - start, .added = added};
    return true;
}

static long write_in_block(struct blocks *blocks, struct io *from, uint64_t offset, size_t len)
{
    struct claim claim;
    size_t at = offset % BLOCK_BYTES;

    if (!claim_pages(blocks, offset, len, &claim))
        return -ENOSPC;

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
    uint64_t held = blocks->page_count * PAGE_BYTES;

    if (end - start > held && !quota_admits(blocks->quota, end - start - held))
        return -ENOSPC;
    while (start < end) {
        struct claim claim;

        if (!claim_pages(blocks, start, end - start, &claim))
            return -ENOSPC;
        start += claim.len;
    }
    return 0;
}

void blocks_punch(struct blocks *blocks, uint64_t start, uint64_t end)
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

void blocks_release(struct blocks *blocks)
{
    blocks_punch(blocks, 0, UINT64_MAX);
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
