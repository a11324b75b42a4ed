/*
 * A file's bytes in a memfd of their own, which is what lets a guest map them.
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
    bool mapped;
    bool faulted; /* a count has found pages that the sentry did not write */
    struct quota *quota;
    struct node *owner;
    struct list link; /* on `memfds_mapped`, or among the others */
};

extern struct list memfds_mapped;

/* Moves the first `size` bytes of `blocks`, which is left empty unless this fails. */
MUST_CHECK int memfd_from_blocks(struct blocks *blocks, off_t size, struct memfd **out);
/* Empties it too, so that no mapping or lent descriptor keeps its memory. */
void memfd_free(struct memfd *memfd);

/* Brings the charge up to date with what mappings have touched. */
void memfd_count_faults(struct memfd *memfd);
uint64_t memfd_holes(const struct memfd *memfd); /* in bytes, at the last count */
/* Not if that would let a guest overdraw its quota further. */
bool memfd_may_map(const struct memfd *memfd);

/* Charges for the holes in a range ahead of need. */
MUST_CHECK int memfd_reserve(struct memfd *memfd, off_t start, off_t end);
MUST_CHECK int memfd_resize(struct memfd *memfd, off_t size);
MUST_CHECK long memfd_write(struct memfd *memfd, struct io *from, off_t offset, size_t len);
MUST_CHECK int memfd_punch(struct memfd *memfd, off_t start, off_t end);
/* Passes the seals against writing on to the host, which alone knows the mappings. */
MUST_CHECK int memfd_seal(struct memfd *memfd, unsigned seals);

/* Says whether an address space maps it. One that none does may be offered as surplus. */
void memfd_set_mapped(struct memfd *memfd, bool mapped);
/* While memfds take too many descriptors: the one unmapped longest, which then goes last. */
struct memfd *memfd_surplus(void);

/* These two serve host files as well. The copy leaves the source's holes as holes, and empties `to`
 * if it fails. */
MUST_CHECK int descriptor_copy(int fd, struct blocks *to, off_t size);
/* The same for one range, whose holes it fills. */
MUST_CHECK int descriptor_copy_range(int fd, struct blocks *to, off_t start, off_t end);
