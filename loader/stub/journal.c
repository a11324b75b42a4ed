/* Writing down the calls whose result a lease makes certain. See abi/guest/journal.h. */
#include "loader/stub/lease.h"

/* The sentry revokes and then looks for marks, so one side or the other sees the call. */
static void replay_if_revoked(const struct holding *held, bool revoked)
{
    if (!revoked && version_stands(held->terms))
        return;
    lease_let_go(held); /* the call may be stopped, or never return */
    CALL_SENTRY(held->thread, CALL_SIGNALS, 0);
}

/* Does the write need no memory but what the file has, or has paid for? */
static bool is_paid_for(const struct shared_lease *lease, int64_t offset, size_t len)
{
    uint64_t into = offset - LOAD_SHARED(lease->growth_start);
    return (into <= GROWTH_BYTES && len <= GROWTH_BYTES - into) || extents_hold(lease, offset, len);
}

/* The next entry, with the guest's bytes after it. NULL if there is no room, or on a fault. */
static struct journal_entry *draft(struct mailbox *mailbox, const void *bytes, size_t len)
{
    char *journal = LOAD_SHARED(mailbox->journal);
    uint32_t used = mailbox->journal_used;
    if (!journal || used + journal_entry_size(len) > JOURNAL_BYTES)
        return NULL;
    struct journal_entry *entry = (struct journal_entry *)(journal + used);
    return guest_copy(entry + 1, bytes, len) ? entry : NULL;
}

static int64_t submit(const struct holding *held, struct journal_entry *entry)
{
    struct mailbox *mailbox = held->mailbox;
    uint32_t len = entry->len;
    STORE_SHARED(mailbox->journal_used, mailbox->journal_used + journal_entry_size(len));
    OR_SHARED(SHARED_GLOBALS->writes_pending, mailbox->journal_group);

    /* After the mark: an answer that the sentry gave before it, or gives without it, must lapse. */
    outdate_attributes(held->lease);
    AND_SHARED(held->lease->rights, ~LEASE_READ);
    replay_if_revoked(held, !LOAD_SHARED(mailbox->journal));
    return SWAP_SHARED(entry->fate, ENTRY_PROMISED) == ENTRY_MADE ? entry->result : (int64_t)len;
}

int64_t journal_write(const struct holding *held, const uint64_t a[6], bool positioned)
{
    struct shared_lease *lease = held->lease;
    int64_t start = positioned ? (int64_t)a[3] : LOAD_SHARED(lease->position);
    uint64_t len = a[2];
    if (!(held->rights & LEASE_WRITE) || start < 0 || !len || len > JOURNAL_BYTES ||
        !is_paid_for(lease, start, len))
        return NOT_LEASED;
    int64_t end = start + (int64_t)len;
    struct journal_entry *entry = draft(held->mailbox, (void *)a[1], len);
    if (!entry || (!positioned && !REPLACE_SHARED(lease->position, start, end)))
        return NOT_LEASED;

    *entry = (struct journal_entry){
        .offset = start, .ticks = __builtin_ia32_rdtsc(), .fd = a[0], .len = len};
    int64_t result = submit(held, entry);
    if (!positioned && result != (int64_t)len)
        REPLACE_SHARED(lease->position, end, start + MAX(result, 0));
    return result ?: NOT_LEASED;
}

int64_t journal_close(const struct holding *held, unsigned fd)
{
    struct shared_fds *fds = held->mailbox->fds;
    if (!(held->rights & LEASE_CLOSE) ||
        !REPLACE_SHARED(fds->leases[fd], arena_ref_of(held->lease), LEASE_CLOSED))
        return NOT_LEASED;
    OR_SHARED(SHARED_GLOBALS->closes_pending, fds->group);
    replay_if_revoked(held, false);
    return 0;
}
