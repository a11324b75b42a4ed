/*
 * The futex operations that the filter keeps from the host, built from those that it allows. A
 * priority-inheritance lock excludes as it should, but lends no priority; and a requeue between
 * processes wakes the waiters instead of moving them, which futex users must tolerate anyway.
 */
#include <linux/futex.h>

#include "loader/stub/stub.h"

static bool load(uint32_t *word, uint32_t *value)
{
    return guest_copy(value, word, sizeof *value);
}

int futex_replace(uint32_t *word, uint32_t *seen, uint32_t desired)
{
    uint32_t expected = *seen;
    return guest_exchange(word, seen, desired) ? *seen == expected : -EFAULT;
}

/* These waits are never private, since the wake-up for a dead owner is not. */
static long lock(uint32_t *word, uint32_t tid, bool wait, int clock, uint64_t deadline)
{
    uint32_t seen = 0;
    uint32_t others = 0; /* after a wait, there may be more waiters */
    for (;;) {
        uint32_t owner = seen & FUTEX_TID_MASK;
        if (owner == tid)
            return -EDEADLK;
        if (owner && !wait)
            return -EAGAIN;
        long done = futex_replace(word, &seen, seen | (owner ? FUTEX_WAITERS : tid | others));
        if (done < 0 || (done && !owner))
            return MIN(done, 0);
        if (!done)
            continue;
        long woken =
            host_futex_wait(word, FUTEX_WAIT_BITSET | clock, seen | FUTEX_WAITERS, deadline);
        if (woken < 0 && woken != -EAGAIN)
            return woken;
        others = FUTEX_WAITERS;
        seen = 0;
    }
}

static long unlock(uint32_t *word, uint32_t tid)
{
    uint32_t seen;
    int done = load(word, &seen) ? 0 : -EFAULT;
    while (!done)
        done = (seen & FUTEX_TID_MASK) == tid ? futex_replace(word, &seen, 0) : -EPERM;
    if (done > 0 && (seen & FUTEX_WAITERS))
        HOST(futex, word, FUTEX_WAKE, 1);
    return MIN(done, 0);
}

static long wake(uint32_t *word, int64_t count)
{
    return count ? HOST(futex, word, FUTEX_WAKE, MIN(count, INT32_MAX)) : 0;
}

static long requeue(uint32_t *word, const uint64_t a[6], bool compare)
{
    uint32_t seen;
    if ((int)a[2] < 0 || (int)a[3] < 0)
        return -EINVAL;
    if (!load(word, &seen))
        return -EFAULT;
    return compare && seen != (uint32_t)a[5] ? -EAGAIN : wake(word, (int64_t)(int)a[2] + (int)a[3]);
}

/* Woken like any other waiter, it then competes for the lock. */
static long wait_then_lock(uint32_t *word, uint32_t tid, int clock, const uint64_t a[6])
{
    long woken = host_futex_wait(word, FUTEX_WAIT_BITSET | clock, (uint32_t)a[2], a[3]);
    if (woken < 0)
        return woken;
    long result = lock((uint32_t *)a[4], tid, true, clock, a[3]);
    return result == -EINTR ? -EAGAIN : result; /* a restart would wait for a second wake-up */
}

/* The host does the arithmetic. The second word's waiters are woken whatever the test says. */
static long wake_op(uint32_t *word, const uint64_t a[6])
{
    long error = HOST(futex, word, FUTEX_WAKE_OP_PRIVATE, 0, 0, a[4], a[5]);
    if (error < 0)
        return error;
    long first = wake(word, MAX((int)a[2], 1));
    return first < 0 ? first : first + wake((uint32_t *)a[4], MAX((int)a[3], 1));
}

long local_futex(struct thread *thread, const uint64_t a[6])
{
    uint32_t *word = (uint32_t *)a[0];
    uint32_t tid = thread->mailbox->tid;
    int command = (int)a[1] & FUTEX_CMD_MASK;
    int clock = (int)a[1] & FUTEX_CLOCK_REALTIME;
    if (clock && command != FUTEX_LOCK_PI2 && command != FUTEX_WAIT_REQUEUE_PI)
        return -ENOSYS;
    if (a[0] % sizeof *word)
        return -EINVAL;
    switch (command) {
    case FUTEX_LOCK_PI:
        return lock(word, tid, true, FUTEX_CLOCK_REALTIME, a[3]);
    case FUTEX_LOCK_PI2:
        return lock(word, tid, true, clock, a[3]);
    case FUTEX_TRYLOCK_PI:
        return lock(word, tid, false, 0, 0);
    case FUTEX_UNLOCK_PI:
        return unlock(word, tid);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        return requeue(word, a, command == FUTEX_CMP_REQUEUE);
    case FUTEX_WAIT_REQUEUE_PI:
        return a[4] == a[0] || a[4] % sizeof *word ? -EINVAL : wait_then_lock(word, tid, clock, a);
    case FUTEX_CMP_REQUEUE_PI:
        return a[4] == a[0] || (int)a[2] != 1 ? -EINVAL : requeue(word, a, true);
    case FUTEX_WAKE_OP:
        return wake_op(word, a);
    default:
        return -ENOSYS;
    }
}
