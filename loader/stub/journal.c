/* Writing down the calls whose result a lease makes certain. See abi/guest/journal.h. */
#include "loader/stub/lease.h"

/*
 * Marks the journal. The sentry revokes and then looks for marks, so one side or the other sees the
 * call. `changed` is a lease whose file the call changes, or NULL.
 */
static void submit(const struct holding *held, struct shared_lease *changed)
{
    OR_SHARED(SHARED_GLOBALS->journals_pending, LOAD_SHARED(held->mailbox->journal_group));
    /* After the mark: an answer that the sentry gave before it, or gives without it, must lapse. */
    if (changed) {
        ADD_SHARED(SHARED_GLOBALS->counters[changed->attributes.counter % COUNTER_COUNT], 1);
        AND_SHARED(changed->rights, ~LEASE_READ);
    }
    if (LOAD_SHARED(held->mailbox->journal_group) && version_stands(held->terms))
        return;
    lease_let_go(held); /* the call may be stopped, or never return */
    CALL_SENTRY(held->thread, CALL_SIGNALS, 0);
}

/* Does the write need no memory but what the file has, or has paid for? */
static bool is_paid_for(const struct shared_lease *lease, int64_t offset, size_t len)
{
    uint64_t into = offset - LOAD_SHARED(lease->growth_start);
    return (into <= GROWTH_BYTES && len <= GROWTH_BYTES - into) ||
           read_extents(lease, NULL, len, offset);
}

int64_t journal_write(const struct holding *held, uint32_t nr, const uint64_t a[6])
{
    struct shared_lease *lease = held->lease;
    bool positioned = nr == __NR_pwrite64;
    int64_t start = positioned ? (int64_t)a[3] : LOAD_SHARED(lease->position);
    int64_t len = (int64_t)a[2];
    if (!(SHARED_GLOBALS->fast_paths_of[nr] & FAST_JOURNAL) || !(held->rights & LEASE_WRITE) ||
        start < 0 || !len || a[2] > JOURNAL_MAX || !is_paid_for(lease, start, len))
        return UNANSWERED;
    char *journal = LOAD_SHARED(held->mailbox->journal);
    uint32_t used = held->mailbox->journal_used, end = used + journal_entry_size(len);
    /* A journal keeps the order of one thread only. */
    if (!journal || LOAD_SHARED(held->mailbox->fds->has_company) ||
        end > held->mailbox->journal_size)
        return UNANSWERED;
    struct journal_entry *entry = (struct journal_entry *)(journal + used);
    if (!guest_copy(entry + 1, (void *)a[1], len) ||
        (!positioned && !REPLACE_SHARED(lease->position, start, start + len)))
        return UNANSWERED;

    *entry = (struct journal_entry){.offset = start, .ticks = cpu_ticks(), .fd = a[0], .len = len};
    STORE_SHARED(held->mailbox->journal_used, end);
    submit(held, lease);
    int64_t result = SWAP_SHARED(entry->fate, ENTRY_PROMISED) == ENTRY_MADE ? entry->result : len;
    if (!positioned && result != len)
        REPLACE_SHARED(lease->position, start + len, start + MAX(result, 0));
    return result ?: UNANSWERED;
}

int64_t journal_close(const struct holding *held, unsigned fd)
{
    struct mailbox *mailbox = held->mailbox;
    if (!(held->rights & LEASE_CLOSE) || !LOAD_SHARED(mailbox->journal_group) ||
        !REPLACE_SHARED(mailbox->fds->leases[fd], arena_ref_of(held->lease), LEASE_CLOSED))
        return UNANSWERED;
    STORE_SHARED(mailbox->journal_has_closes, 1);
    submit(held, NULL);
    return 0;
}
