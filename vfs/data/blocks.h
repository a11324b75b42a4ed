/*
 * A sparse array of bytes in the arena. It has no size: what was never written reads as zeroes.
 *
 * The guest can scribble on the bytes, and so on nothing else: the index is in private memory.
 *
 * Where the quota spills, the blocks that were written longest ago are evicted to make room for new
 * ones. An evicted block is read where it lies, and comes back to be changed. So a write never
 * depends on the host's disk. Any call that adds to any array may evict.
 */
#pragma once

#include <bsd/sys/tree.h>

#include "abi/guest/lease.h"
#include "base/list.h"
#include "vfs/data/quota.h"
#include "vfs/data/swap.h"
#include "vfs/io/io.h"

#define BLOCK_BYTES EXTENT_BYTES /* so that a block can be leased */

/* The bytes from `start`, a multiple of BLOCK_BYTES. */
struct block {
    RB_ENTRY(block) by_start;
    uint64_t start;
    char *bytes;          /* NULL while it is evicted */
    struct inode *lessor; /* whose leases may point at those, or NULL */
    struct list by_age;   /* while it could be evicted */
    swap_slot slot;       /* while it is */
    uint32_t capacity;    /* less than BLOCK_BYTES only in a small file */
    uint32_t used;        /* the bytes after these are zeroes, whatever `bytes` holds */
    uint32_t pages;       /* a bit for each page that is charged, and is not a hole */
};

/* Zero it and set `quota`. */
struct blocks {
    RB_HEAD(block_tree, block) tree;
    struct quota *quota;
    uint64_t page_count;
};

/* The block that holds `offset`, or NULL; and that block or else the next one. */
struct block *blocks_at(const struct blocks *blocks, uint64_t offset);
struct block *blocks_from(const struct blocks *blocks, uint64_t offset);

/* Each moves up to `len` bytes, and returns how many; or -EFAULT, -EIO or -ENOSPC if none. */
MUST_CHECK long blocks_read(const struct blocks *blocks, struct io *to, uint64_t offset,
                            size_t len);
MUST_CHECK long blocks_write(struct blocks *blocks, struct io *from, uint64_t offset, size_t len);

/* Makes sure that writes to a range will find room. */
MUST_CHECK int blocks_reserve(struct blocks *blocks, uint64_t start, uint64_t end);
/* Makes a range zeroes, and gives back its whole pages. It fails only to bring a block back. */
MUST_CHECK int blocks_punch(struct blocks *blocks, uint64_t start, uint64_t end);
/* The same where nothing lies beyond `end` in its block, which cannot fail. */
void blocks_cut(struct blocks *blocks, uint64_t start, uint64_t end);
void blocks_release(struct blocks *blocks);
/* Evicts every array's blocks, as far as the spill takes them. */
void blocks_evict_all(void);

/* The first offset from `offset` that is in a hole, or that is not (UINT64_MAX if none). */
uint64_t blocks_next_hole(const struct blocks *blocks, uint64_t offset);
uint64_t blocks_next_data(const struct blocks *blocks, uint64_t offset);
