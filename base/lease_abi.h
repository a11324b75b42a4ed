/*
 * Leases: what lets the stub answer a call on a descriptor without the sentry. Like the rest of the
 * arena, the sentry trusts none of it.
 *
 * A lease stands only while a shared counter holds the value that it names, so the sentry revokes
 * it by adding to the counter. The stub checks before it acts and again after; if the second check
 * fails, it makes the call to the sentry after all. Memory that a lease pointed at is not used
 * again until each thread that was in the middle of such a call has finished it.
 */
#pragma once

#include "base/compiler.h"
#include "base/layout.h"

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
    LEASE_OVERWRITE = 1 << 3, /* within the extents only, so that the size stays the same */
    LEASE_CLOSE = 1 << 4,     /* nobody can be waiting for it to be closed */
    LEASE_NOT_A_TERMINAL = 1 << 5,
    LEASE_LISTING = 1 << 6,
    LEASE_RINGS = 1 << 7,
    LEASE_SOCKET = 1 << 8,
    LEASE_NONBLOCKING = 1 << 9,
    LEASE_EPOLL = 1 << 10,
    LEASE_NOT_POLLABLE = 1 << 11,
    LEASE_NOTE_READ = 1 << 12, /* a read would change the access time */
};

/* What may be queued, by a thread that alone holds the only descriptor of the only open file. */
enum {
    SOLE_GROW = 1 << 0, /* writes within GROWTH_BYTES of `growth_start`, which have been paid for */
    SOLE_LOCK = 1 << 1,
    SOLE_OWN = 1 << 2,
    SOLE_WATCH = 1 << 3, /* epoll_ctl, on this instance */
    SOLE_BE_WATCHED = 1 << 4,
};

#define GROWTH_BYTES (64 * KIB)
#define QUEUE_BYTES  (64 * KIB)

/* Whichever side changes this second sees what the other did. */
enum queued_fate {
    QUEUED_UNSURE,
    QUEUED_PROMISED, /* the guest has been given the expected result */
    QUEUED_MADE,     /* `result` is now the real one */
};

/* Followed by the bytes that one of its arguments points at. */
struct queued_call {
    uint64_t args[4];
    uint64_t ticks; /* the time-stamp counter, when the guest made it */
    uint32_t nr, data_len, fate;
    int32_t result;
};

static inline uint64_t queued_call_size(uint32_t data_len)
{
    return align_up(sizeof(struct queued_call) + data_len, 8);
}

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

/* The only watches of an epoll instance that could be ready: each if its ring is not empty. */
#define LEASED_WATCH_MAX 2

struct leased_watch {
    struct ring_name ring;
    uint64_t data;
    uint32_t events;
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
        struct {
            struct leased_watch watches[LEASED_WATCH_MAX];
            uint32_t count;
        } epoll;
    };
    struct version terms;      /* of all but `stat` and `listing_end` */
    struct version attributes; /* of those */
    uint16_t rights;
    uint8_t sole_rights;
    arena_ref watched_by; /* the lease of the one epoll instance that watches it, or 0 */
    int64_t position;     /* whoever changes it does so atomically */
    union {
        int64_t listing_end;
        struct extent_table table;
    };
    uint64_t backing_id; /* if not 0, a lent descriptor with this id has the bytes */
    uint64_t written_at; /* the time-stamp counter at the last overwrite */
    uint64_t stat[STAT_BYTES / 8];
};

_Static_assert(sizeof(struct shared_lease) <= 256, "a lease is one small arena block");

#define LEASED_FDS 832

/* One descriptor table's. */
struct shared_fds {
    uint64_t group;                   /* its bit in `closes_queued` */
    uint64_t closed[LEASED_FDS / 64]; /* by the stub; the sentry catches up before any call */
    arena_ref leases[LEASED_FDS];
};

_Static_assert(sizeof(struct shared_fds) <= PAGE_BYTES, "a table is one page");

/* A thread remembers a few of its process's lent descriptors: each an id, shifted, and a number. */
#define LOAN_NOTES     8
#define LOAN_NOTE_BITS 8
