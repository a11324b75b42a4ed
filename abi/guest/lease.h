/*
 * Leases: what lets the stub answer a call on a descriptor without the sentry. Like the rest of the
 * arena, the sentry trusts none of it. docs/fast-paths.md explains the protocols.
 *
 * A lease stands only while a shared counter holds the value that it names, so the sentry revokes
 * it by adding to the counter. The stub checks before it acts and again after; if the second check
 * fails, it makes the call to the sentry after all. Memory that a lease pointed at is not used
 * again until each thread that was in the middle of such a call has finished it.
 */
#pragma once

#include "arch/layout.h"
#include "base/compiler.h"

/* Unrelated things may share a counter, which costs only a needless call. */
#define COUNTER_COUNT 4096

struct version {
    _Alignas(8) uint32_t counter;
    uint32_t value;
};

/* An arena block's address in 32 bits. 0 is no block. */
typedef uint32_t arena_ref;

static inline arena_ref arena_ref_of(const void *block)
{
    return block ? ((uint64_t)block - ARENA_BASE) / 64 : 0;
}

static inline void *arena_block(arena_ref ref)
{
    return (char *)ARENA_BASE + (uint64_t)ref * 64;
}

/* Any lease answers fstat, and says that the file is no terminal. These allow more. */
enum {
    LEASE_SEEK = 1 << 0,
    LEASE_READ = 1 << 1,
    LEASE_WRITE = 1 << 2, /* by the journal: one thread holds the only open file's one descriptor */
    LEASE_CLOSE = 1 << 3, /* by the journal: nobody can be waiting for it to be closed */
    LEASE_LISTED = 1 << 4, /* a directory has no more entries */
    LEASE_RINGS = 1 << 5,
    LEASE_SOCKET = 1 << 6,
    LEASE_NONBLOCKING = 1 << 7,
    LEASE_WHILE_FRESH = 1 << 8, /* the host may change the file; see `seen_at` */
};

/* Under LEASE_WRITE, this much from `growth_start` on has been paid for. */
#define GROWTH_BYTES (256 * KIB)

#define EXTENT_BYTES       (64 * KIB)
#define EXTENT_COUNT       224
#define EXTENT_INDEX_LIMIT ((uint64_t)1 << 15)

/* The first `len` bytes of one EXTENT_BYTES of a file. A lease holds them by that index, modulo. */
struct extent {
    _Alignas(8) arena_ref bytes;
    uint32_t len : 17;
    uint32_t index : 15;
};

/*
 * A pipe's or a socket's bytes. Each cursor is a count of bytes in its low half, and above that
 * these flags and a number that differs for each loan. The stub moves it by compare-and-swap, which
 * fails once the sentry has taken the ring back.
 */
#define CURSOR_LENT       ((uint64_t)1 << 32)
#define CURSOR_BUSY       ((uint64_t)1 << 33) /* a writer is copying */
#define CURSOR_LOAN_SHIFT 34

struct shared_ring {
    uint32_t id;
    arena_ref data;
    uint32_t size, capacity;
    uint32_t partial; /* only the sentry can answer a read of more than it holds */
    uint32_t asleep;  /* a futex, odd while anyone waits */
    _Alignas(64) uint64_t head;
    _Alignas(64) uint64_t tail;
};

/* A ring may go before a lease that names it, so the name is checked against its `id`. */
struct ring_name {
    _Alignas(8) arena_ref ring;
    uint32_t id;
};

#define POSITION_RECALLED (-1)
#define STAT_BYTES        144
#define STAT_SIZE_WORD    6

/* One open file's. */
struct shared_lease {
    struct version terms;      /* of all but `stat` and LEASE_LISTED */
    struct version attributes; /* of those */
    uint32_t rights;
    int64_t position; /* whoever changes it does so atomically */
    uint64_t stat[STAT_BYTES / 8];
    struct ring_name in, out;
    int64_t growth_start;
    uint64_t seen_at;        /* the tick at which the sentry last saw the host's size and bytes */
    uint64_t backing_id;     /* if not 0, a lent descriptor with this id has the bytes */
    struct extent extents[]; /* EXTENT_COUNT, for a regular file */
};

#define LEASED_FDS 1020 /* so that a table is one page */

/* In place of a lease: the stub has closed the descriptor, and the sentry has yet to. */
#define LEASE_CLOSED ((arena_ref)1)

/* One descriptor table's. */
struct shared_fds {
    uint32_t has_company; /* more than one thread may be using it */
    arena_ref leases[LEASED_FDS];
};

/* A thread remembers a few of its process's lent descriptors: each an id, shifted, and a number. */
#define FD_NOTES     8
#define FD_NOTE_BITS 8
