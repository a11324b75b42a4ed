/* What the stub's kinds of lease have in common. See base/lease_abi.h. */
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

/* Between these, the thread may use what a lease points at. */
void lease_begin(const struct holding *held);
void lease_let_go(const struct holding *held);
/* Begins, with the lease of `fd`. False if it has none that stands. */
bool lease_hold(struct holding *held, unsigned fd);

/* file_lease.c */
int64_t use_file_lease(const struct holding *held, uint32_t nr, const uint64_t args[6]);

/* ring_lease.c. A write that must be finished by the sentry leaves `thread->written` set. */
int64_t use_ring_lease(struct holding *held, uint32_t nr, const uint64_t args[6]);
int64_t use_epoll_lease(const struct holding *held, const uint64_t args[6]);

/* queue.c. A write is at `*offset`, or at the file's position if that is NULL. */
int64_t queue_write(const struct holding *held, const uint64_t args[6], const int64_t *offset);
int64_t queue_call(const struct holding *held, uint32_t nr, const uint64_t args[6]);

/* Returns the counter's new value. */
static inline uint32_t outdate_attributes(const struct shared_lease *lease)
{
    return __atomic_add_fetch(&SHARED_GLOBALS->counters[lease->attributes.counter % COUNTER_COUNT],
                              1, __ATOMIC_SEQ_CST);
}

static inline bool move_position(struct shared_lease *lease, int64_t from, int64_t to)
{
    return __atomic_compare_exchange_n(&lease->position, &from, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

static inline struct version load_version(const struct version *shared)
{
    struct version version;
    __atomic_load(shared, &version, __ATOMIC_ACQUIRE);
    return version;
}
