/*
 * On a share that is written through, a large file keeps in memory only the blocks that the host
 * does not have yet. The host's file lies under them, and supplies the others.
 *
 * Below `len`, a block is either absent or whole, and has no holes.
 */
#pragma once

#include "vfs/data/blocks.h"
#include "vfs/host/host.h"

/* A smaller file is copied whole, which spares a descriptor. */
#define UNDERLAY_MIN MIB

struct underlay {
    struct host_file *file; /* NULL if there is none */
    off_t len;              /* of the part that still shows */
};

/* False if the host no longer has the file. */
MUST_CHECK bool underlay_set(struct underlay *under, struct host_file *file, off_t len);
void underlay_cut(struct underlay *under, off_t len);

/* As blocks_read. */
MUST_CHECK long underlay_read(const struct underlay *under, const struct blocks *blocks,
                              struct io *to, off_t offset, size_t len);
/* Copies in the blocks of a range. It must come before any of them is changed. */
MUST_CHECK int underlay_fill(const struct underlay *under, struct blocks *blocks, off_t start,
                             off_t end);
/* Copies in all the data that is left, and lets go of the host's file. */
MUST_CHECK int underlay_absorb(struct underlay *under, struct blocks *blocks);

/* The first offset from `offset` that the host's file does not supply. */
off_t underlay_skip(const struct underlay *under, const struct blocks *blocks, off_t offset);
