/*
 * What the guest has done to a file that is written through, since it was last sent. The host does
 * the same to its file, and so keeps what other writers have put there meanwhile.
 *
 * In order: a truncation, writes at offsets, growth, and a tail that was appended.
 */
#pragma once

#include <bsd/sys/tree.h>
#include <sys/types.h>

#include "base/compiler.h"

struct range {
    RB_ENTRY(range) by_end;
    off_t start, end;
};

/* All zeroes is none. */
struct edits {
    RB_HEAD(range_tree, range) written; /* no two touch, and none reaches into the tail */
    bool truncated;
    off_t cut;   /* the least size that it was truncated to */
    off_t reach; /* the size that it was last given, or written up to */
    off_t tail;  /* how many of the file's last bytes were appended */

    bool joins;    /* it is new, but would have been opened as it was if the host had one */
    bool replaces; /* it cannot be sent as edits */
};

/* Makes sure that the next edits_write has the memory. 0 or -ENOMEM. */
MUST_CHECK int edits_prepare(void);
void edits_write(struct edits *edits, off_t start, off_t end);
/* `size` is not within the tail. */
void edits_truncate(struct edits *edits, off_t size);
/* The host has done them all. */
void edits_clear(struct edits *edits);

/* The first range that ends after `offset`, or NULL. */
struct range *edits_after(const struct edits *edits, off_t offset);
/* Has nothing been done, but perhaps to append? */
bool edits_are_in_tail(const struct edits *edits);
