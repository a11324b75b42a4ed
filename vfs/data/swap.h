/*
 * The one spill file that all small things share: evicted blocks, and slabs of names. No guest is
 * ever given it.
 */
#pragma once

#include "base/compiler.h"

/* As large as a folio of the host's can be, so that a fault in one segment needs room in no other.
 */
#define SEGMENT_BYTES (2 * MIB)

/* A page of the file. 0 is none. */
typedef uint32_t swap_slot;

/*
 * A block is kept as consecutive pages from its slot. `pages` has a bit for each that is no hole.
 * swap_out takes those from the first `len` bytes, and returns 0 if there is no room.
 */
MUST_CHECK swap_slot swap_out(const char *bytes, size_t len, uint32_t pages);
/* Fills bytes `start` to `end` of `block`, with zeroes for its holes. 0 or -EIO. */
MUST_CHECK int swap_in(swap_slot slot, uint32_t pages, char *block, size_t start, size_t end);
void swap_free(swap_slot slot, uint32_t pages);

/* A whole segment as memory, whose room on the disk is reserved; or NULL. */
MUST_CHECK void *swap_map_segment(swap_slot *slot);
void swap_unmap_segment(void *memory, swap_slot slot);
