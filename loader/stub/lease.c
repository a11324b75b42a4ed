/* Finding the lease of a call's descriptor. */
#include "loader/stub/lease.h"

bool lease_hold(struct holding *held, unsigned fd)
{
    OR_SHARED(held->mailbox->leased_calls, 1);
    arena_ref ref = LOAD_SHARED(held->mailbox->fds->leases[fd]);
    if (!ref || ref == LEASE_CLOSED)
        return false;
    held->lease = arena_block(ref);
    held->terms = LOAD_SHARED(held->lease->terms);
    held->rights = LOAD_SHARED(held->lease->rights);
    return version_stands(held->terms);
}

void lease_let_go(const struct holding *held)
{
    STORE_SHARED(held->mailbox->leased_calls, (held->mailbox->leased_calls | 1) + 1);
}

static int64_t use_lease(struct holding *held, uint32_t nr, const uint64_t args[6])
{
    bool plain = nr == __NR_read || nr == __NR_write;
    bool of_socket = nr == __NR_recvfrom || nr == __NR_sendto;
    if ((plain && (held->rights & LEASE_RINGS)) || (of_socket && (held->rights & LEASE_SOCKET)))
        return use_ring_lease(held, nr, args);
    if (SHARED_GLOBALS->fast_paths_of[nr] & FAST_JOURNAL)
        return nr == __NR_close ? journal_close(held, args[0])
                                : journal_write(held, args, nr == __NR_pwrite64);
    return use_file_lease(held, nr, args);
}

bool answer_from_lease(struct thread *thread, uint32_t nr, const uint64_t args[6], long *result)
{
    struct holding held = {.thread = thread, .mailbox = thread->mailbox};
    unsigned fd = args[0];
    if (!held.mailbox->fds || fd >= LEASED_FDS || !held.mailbox->fds->leases[fd])
        return false;
    *result = lease_hold(&held, fd) ? use_lease(&held, nr, args) : NOT_LEASED;
    lease_let_go(&held);
    return *result != NOT_LEASED;
}
