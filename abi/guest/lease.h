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

#include "arch/x86_64/layout.h"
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

enum {
    LEASE_STAT = 1 << 0,
    LEASE_SEEK = 1 << 1,
    LEASE_READ = 1 << 2,
    LEASE_WRITE = 1 << 3, /* by the journal: one thread holds the only open file's one descriptor */
    LEASE_CLOSE = 1 << 4, /* by the journal: nobody can be waiting for it to be closed */
    LEASE_NOT_A_TERMINAL = 1 << 5,
    LEASE_LISTING = 1 << 6,
    LEASE_RINGS = 1 << 7,
    LEASE_SOCKET = 1 << 8,
    LEASE_NONBLOCKING = 1 << 9,
    LEASE_NOTE_READ = 1 << 10,   /* a read would change the access time */
    LEASE_WHILE_FRESH = 1 << 11, /* the host may change the file; see `seen_at` */
};

/* Under LEASE_WRITE, this much from `growth_start` on has been paid for. */
#define GROWTH_BYTES (64 * KIB)

#define EXTENT_BYTES (64 * KIB)

/* The first `len` bytes of one EXTENT_BYTES of a file. A table holds them by that index, modulo. */
struct extent {
    _Alignas(8) arena_ref bytes;
    uint32_t len : 17;
    uint32_t index : 15;
};

#define EXTENT_INDEX_LIMIT ((uint64_t)1 << 15)

struct extent_table {
    _Alignas(8) arena_ref extents;
    uint32_t count; /* a power of two */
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
    uint32_t readers_asleep, writers_asleep; /* futexes, odd while anyone waits */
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
    union {
        struct {
            struct extent first_extents[4];
            int64_t growth_start;
            uint64_t read_at;    /* the time-stamp counter, under LEASE_NOTE_READ */
            uint64_t seen_at;    /* likewise, when the sentry last saw the host's size and bytes */
            uint32_t size_value; /* the size also stands while the attributes' counter holds this */
        };
        struct {
            struct version version;
            arena_ref records; /* all that getdents64 would give, or 0 */
            uint32_t len;
        } listing;
        struct {
            struct ring_name in, out;
        } rings;
    };
    struct version terms;      /* of all but `stat` and `listing_end` */
    struct version attributes; /* of those */
    uint32_t rights;
    int64_t position; /* whoever changes it does so atomically */
    union {
        int64_t listing_end;
        struct extent_table table;
    };
    uint64_t backing_id; /* if not 0, a lent descriptor with this id has the bytes */
    uint64_t stat[STAT_BYTES / 8];
};

_Static_assert(sizeof(struct shared_lease) <= 256, "a lease is one small arena block");

#define LEASED_FDS 1020

/* In place of a lease: the stub has closed the descriptor, and the sentry has yet to. */
#define LEASE_CLOSED ((arena_ref)1)

/* One descriptor table's. */
struct shared_fds {
    uint64_t group;       /* its bit in `closes_pending` */
    uint32_t has_company; /* more than one thread may be using it */
    arena_ref leases[LEASED_FDS];
};

_Static_assert(sizeof(struct shared_fds) <= PAGE_BYTES, "a table is one page");

/* A thread remembers a few of its process's lent descriptors: each an id, shifted, and a number. */
#define FD_NOTES     8
#define FD_NOTE_BITS 8
