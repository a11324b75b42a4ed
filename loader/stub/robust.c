/* Robust futexes. The host's own walk at exit compares host thread ids, which guests never see. */
#include <linux/futex.h>

#include "loader/stub/stub.h"

/* The low bit of a list pointer marks a priority-inheritance futex. */
static uint64_t entry_address(const struct robust_list *entry)
{
    return (uint64_t)entry & ~(uint64_t)1;
}

static void release(uint64_t address, uint32_t tid, bool being_taken)
{
    uint32_t *word = (uint32_t *)address;
    uint32_t seen;
    if (address % sizeof *word || !guest_copy(&seen, word, sizeof seen))
        return;

    /* The thread may have died between unlocking and waking. */
    bool unlocked = being_taken && !(seen & FUTEX_TID_MASK);
    int done = 0;
    while (!done && (seen & FUTEX_TID_MASK) == tid)
        done = futex_replace(word, &seen, (seen & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
    if (unlocked || (done > 0 && (seen & FUTEX_WAITERS)))
        HOST(futex, word, FUTEX_WAKE, 1);
}

void robust_list_release(uint64_t head, uint32_t tid)
{
    struct robust_list_head list;
    if (!guest_copy(&list, (void *)head, sizeof list))
        return;
    uint64_t pending = entry_address(list.list_op_pending);
    struct robust_list link = list.list;
    for (unsigned left = ROBUST_LIST_LIMIT; left && entry_address(link.next) != head; left--) {
        uint64_t entry = entry_address(link.next);
        bool more = guest_copy(&link, (void *)entry, sizeof link);
        if (entry != pending)
            release(entry + list.futex_offset, tid, false);
        if (!more)
            return;
    }
    if (pending)
        release(pending + list.futex_offset, tid, true);
}
