/*
 * A file's bytes in a host file of their own, which is what lets a guest map them. That is a memfd,
 * or if it is `spilled` a spill file, which is charged to the spill instead of memory.
 *
 * A memfd is charged for the pages that the host says it has, and holes are free. Touching one
 * through a mapping allocates it without the sentry's knowledge, so the charge can lag, and can
 * overdraw a quota when it catches up. Only the sentry can change the size.
 */
#pragma once

#include "base/list.h"
#include "vfs/data/blocks.h"

struct memfd {
    int fd;
    uint64_t id;
    uint64_t size;
    uint64_t allocated;      /* when it was last counted */
    uint64_t reserved;       /* by fallocate */
    uint64_t charged;        /* to the quota: the greater of those two */
    uint64_t memory_charged; /* the same, short of the room that files must leave */
    uint64_t weight;         /* in memfds_spillable_bytes */
    bool mapped;
    bool faulted; /* a count has found pages that the sentry did not write */

    bool spilled;
    bool takes_stores; /* it is mapped to be written */
    bool holes_backed; /* for those, by memfd_back_holes alone */
    uint32_t number;   /* of the spill file */
    uint64_t solid;    /* up to here, the host has room for every byte */
    uint64_t ahead;    /* and from the end of the file up to here */
    uint64_t ahead_charged;

    struct quota *quota;
    struct node *owner;
    struct list link; /* on `memfds_mapped`, or among the others */
};

extern struct list memfds_mapped;

/* Moves the first `size` bytes of `blocks`, which is left empty unless this fails. */
MUST_CHECK int memfd_from_blocks(struct blocks *blocks, off_t size, bool spilled,
                                 struct memfd **out);
/* A copy of the first `size` bytes of `fd`, which is spilled. */
MUST_CHECK int memfd_from_descriptor(int fd, off_t size, struct quota *quota, struct memfd **out);
/* Moves one that nothing maps from memory to the spill, if there is room. */
void memfd_spill(struct memfd *memfd);
/* Empties it too, so that no mapping or lent descriptor keeps its memory. */
void memfd_free(struct memfd *memfd);

/* Brings the charge up to date with what mappings have touched. */
void memfd_count_faults(struct memfd *memfd);
uint64_t memfd_holes(const struct memfd *memfd); /* in bytes, at the last count */
bool memfd_is_overdrawn(const struct memfd *memfd);
/* Not if that would let a guest overdraw its quota further. */
bool memfd_may_map(const struct memfd *memfd);

/* Charges for the holes in a range ahead of need. */
MUST_CHECK int memfd_reserve(struct memfd *memfd, off_t start, off_t end);
/* Comes before a shared, writable mapping, whose stores a full disk would answer with SIGBUS. */
MUST_CHECK int memfd_back_holes(struct memfd *memfd);
/* Of one that is spilled: is it certain that the host will take this much more at its end? */
MUST_CHECK bool memfd_reserve_ahead(struct memfd *memfd, uint64_t bytes);
void memfd_trim(struct memfd *memfd); /* gives that room back */
/* With `is_written`, a write is about to fill what is added. */
MUST_CHECK int memfd_resize(struct memfd *memfd, off_t size, bool is_written);
/* A write lies within the size, unless this is true of it. */
bool memfd_is_append(const struct memfd *memfd, off_t offset);
MUST_CHECK long memfd_write(struct memfd *memfd, struct io *from, off_t offset, size_t len);
MUST_CHECK int memfd_punch(struct memfd *memfd, off_t start, off_t end);
/* Passes the seals against writing on to the host, which alone knows the mappings. */
MUST_CHECK int memfd_seal(struct memfd *memfd, unsigned seals);

/* Says whether an address space maps it. One that none does may be offered as surplus. */
void memfd_set_mapped(struct memfd *memfd, bool mapped);
/* While memfds take too many descriptors: the one unmapped longest, which then goes last. */
struct memfd *memfd_surplus(void);
/* Of those in memory whose quota spills: what they may come to take, and the one unmapped longest.
 */
uint64_t memfds_spillable_bytes(void);
struct memfd *memfd_idle_in_memory(void);
