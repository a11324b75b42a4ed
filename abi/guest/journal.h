/*
 * The journal: calls whose result a lease makes certain, which the stub writes down instead of
 * making. docs/fast-paths.md explains the protocol, and tests/models/journal.pml checks it.
 *
 * A write is an entry in its thread's journal. A close is LEASE_CLOSED in place of the descriptor's
 * lease. Either way the stub then sets its thread's bit in the globals, and checks the lease again.
 * The sentry replays what is marked whenever it takes its lock, and again after each handler.
 */
#pragma once

#include "base/compiler.h"

/* A thread that writes a large file gets the larger journal, and calls the sentry less often. */
#define JOURNAL_MIN (64 * KIB)
#define JOURNAL_MAX (256 * KIB)

/* Whichever side changes this second sees what the other did. */
enum entry_fate {
    ENTRY_UNSURE,
    ENTRY_PROMISED, /* the guest has been told that all of it was written */
    ENTRY_MADE,     /* `result` is set; to 0, if the call must wait and so must be made anew */
};

/* A pwrite64, followed by its bytes. */
struct journal_entry {
    int64_t offset;
    uint64_t ticks; /* the time-stamp counter, when the guest made the call */
    uint32_t fd, len, fate;
    int32_t result;
};

static inline uint64_t journal_entry_size(uint32_t len)
{
    return align_up(sizeof(struct journal_entry) + len, 8);
}
