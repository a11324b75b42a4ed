/* What the stub's kinds of lease have in common. See abi/guest/lease.h. */
#pragma once

#include "loader/stub/stub.h"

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

/* With `to` NULL, only says whether the lease has the bytes. */
bool read_extents(const struct shared_lease *lease, char *to, size_t len, uint64_t offset);

/* ring_lease.c */
bool ring_has_bytes(const struct holding *held);
int64_t use_ring_lease(struct holding *held, uint32_t nr, const uint64_t args[6]);

/* journal.c */
int64_t journal_write(const struct holding *held, uint32_t nr, const uint64_t args[6]);
int64_t journal_close(const struct holding *held, unsigned fd);
