/* What the stub's kinds of lease have in common. See abi/guest/lease.h. */
#pragma once

#include "loader/stub/stub.h"

/* In place of a result: the sentry must answer. */
#define NOT_LEASED INT64_MIN

#define TRANSFER_MAX (256 * MIB)

/* A lease, as it stood when the call began. */
struct holding {
    struct thread *thread;
    struct mailbox *mailbox;
    struct shared_lease *lease;
    struct version terms;
    uint32_t rights;
};

/* False if `fd` has no lease that stands. Either way, let go of it afterwards. */
bool lease_hold(struct holding *held, unsigned fd);
/* Until this, the memory that the lease points at is not used for anything else. */
void lease_let_go(const struct holding *held);

/* file_lease.c */
int64_t use_file_lease(const struct holding *held, uint32_t nr, const uint64_t args[6]);
bool extents_hold(const struct shared_lease *lease, uint64_t offset, size_t len);

/* ring_lease.c. A write that must be finished by the sentry leaves `thread->written` set. */
int64_t use_ring_lease(struct holding *held, uint32_t nr, const uint64_t args[6]);

/* journal.c. The arguments are those of pwrite64 if `positioned`, and otherwise of write. */
int64_t journal_write(const struct holding *held, const uint64_t args[6], bool positioned);
int64_t journal_close(const struct holding *held, unsigned fd);

/* Returns the counter's old value. */
static inline uint32_t outdate_attributes(const struct shared_lease *lease)
{
    return ADD_SHARED(SHARED_GLOBALS->counters[lease->attributes.counter % COUNTER_COUNT], 1);
}
