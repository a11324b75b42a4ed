/* Pipes and stream sockets, read and written in place. */
#include <linux/futex.h>

#include "arch/cpu.h"
#include "loader/stub/lease.h"

#define MSG_DONTWAIT 0x40
#define MSG_WAITALL  0x100
#define MSG_NOSIGNAL 0x4000

#define SPIN_TICKS       20000
#define SPIN_BACKOFF_MAX 256

/* In place of a count: the ring has too few bytes, or too little room. */
#define MUST_WAIT (UNANSWERED + 1)

/* One call, and the ring as it found it. If a cursor has not changed since, nor has the buffer. */
struct transfer {
    char *bytes;
    size_t len;
    bool writing, whole;
    struct shared_ring *ring;
    uint64_t head, tail;
    char *data;
    uint32_t size;
};

/* The call's own cursor is read first, so a swap of it vouches for all the rest. */
static bool look(struct transfer *t, const struct shared_lease *lease)
{
    struct ring_name name = t->writing ? LOAD_SHARED(lease->out) : LOAD_SHARED(lease->in);
    struct shared_ring *ring = t->ring = arena_block(name.ring);
    if (!name.ring || LOAD_SHARED(ring->id) != name.id)
        return false;
    uint64_t own = t->writing ? LOAD_SHARED(ring->head) : LOAD_SHARED(ring->tail);
    t->head = t->writing ? own : LOAD_SHARED(ring->head);
    t->tail = t->writing ? LOAD_SHARED(ring->tail) : own;
    t->data = arena_block(LOAD_SHARED(ring->data));
    t->size = LOAD_SHARED(ring->size);
    return (own & (CURSOR_LENT | CURSOR_BUSY)) == CURSOR_LENT &&
           (uint32_t)(t->head - t->tail) <= t->size;
}

static bool copy_round(const struct transfer *t, uint32_t cursor, size_t len)
{
    size_t at = cursor & (t->size - 1);
    size_t first = MIN(len, t->size - at);
    if (t->writing)
        return guest_copy(t->data + at, t->bytes, first) &&
               guest_copy(t->data, t->bytes + first, len - first);
    return guest_copy(t->bytes, t->data + at, first) &&
           guest_copy(t->bytes + first, t->data, len - first);
}

static uint64_t advanced(uint64_t cursor, size_t count)
{
    return (cursor & ~(uint64_t)UINT32_MAX) | (uint32_t)(cursor + count);
}

/* A reader copies first, and the bytes are its own if the cursor is then still where it was. */
static int64_t read_ring(const struct transfer *t)
{
    size_t len = MIN(t->len, (uint32_t)(t->head - t->tail));
    if (len < t->len && (t->whole || LOAD_SHARED(t->ring->partial)))
        return UNANSWERED;
    if (!len)
        return LOAD_SHARED(t->ring->tail) == t->tail ? MUST_WAIT : UNANSWERED;
    return copy_round(t, t->tail, len) &&
                   REPLACE_SHARED(t->ring->tail, t->tail, advanced(t->tail, len))
               ? (int64_t)len
               : UNANSWERED;
}

/* A writer writes all or nothing. Only the sentry can write a part, or enlarge the buffer. */
static int64_t write_ring(const struct transfer *t)
{
    uint32_t capacity = LOAD_SHARED(t->ring->capacity);
    if ((uint32_t)(t->head - t->tail) + t->len > MIN(t->size, capacity))
        return t->size >= capacity && t->len <= capacity ? MUST_WAIT : UNANSWERED;
    if (!REPLACE_SHARED(t->ring->head, t->head, t->head | CURSOR_BUSY))
        return UNANSWERED;
    size_t len = copy_round(t, t->head, t->len) ? t->len : 0;
    return REPLACE_SHARED(t->ring->head, t->head | CURSOR_BUSY, advanced(t->head, len)) && len
               ? (int64_t)len
               : UNANSWERED;
}

static bool ring_changed(const struct transfer *t)
{
    return LOAD_SHARED(t->ring->head) != t->head || LOAD_SHARED(t->ring->tail) != t->tail;
}

/* Polls before a sleep: for about what sleeping costs, and ever more rarely while that fails. */
static bool spin_for_change(const struct transfer *t, struct thread *thread)
{
    if (thread->spins_to_skip) {
        thread->spins_to_skip--;
        return false;
    }
    for (uint64_t start = cpu_ticks(); cpu_ticks() - start < SPIN_TICKS; cpu_relax()) {
        if (ring_changed(t)) {
            thread->spin_backoff = 0;
            return true;
        }
    }
    thread->spins_to_skip = thread->spin_backoff =
        MIN(2 * thread->spin_backoff + 1, SPIN_BACKOFF_MAX);
    return false;
}

/* False if the sentry should take the call over: it alone knows what to do about a signal. */
static bool await_change(const struct transfer *t, struct holding *held, unsigned fd)
{
    if (LOAD_SHARED(held->mailbox->attention))
        return false;
    if (spin_for_change(t, held->thread))
        return true;
    /* Only the sentry can keep the file open if another thread closes the descriptor. */
    if (LOAD_SHARED(held->mailbox->fds->has_company))
        return false;
    uint32_t asleep = OR_SHARED(t->ring->asleep, 1) | 1;
    if (ring_changed(t))
        return true;
    lease_let_go(held);
    return host_futex_wait(&t->ring->asleep, FUTEX_WAIT, asleep, 0) != -EINTR &&
           lease_hold(held, fd) && (held->rights & LEASE_RINGS);
}

static void wake_sleepers(struct shared_ring *ring)
{
    uint32_t seen = LOAD_SHARED(ring->asleep);
    if (seen % 2 && REPLACE_SHARED(ring->asleep, seen, seen + 1))
        HOST(futex, &ring->asleep, FUTEX_WAKE, INT32_MAX);
}

bool ring_has_bytes(const struct holding *held)
{
    struct transfer t = {0};
    return look(&t, held->lease) && (uint32_t)(t.head - t.tail) &&
           LOAD_SHARED(t.ring->tail) == t.tail;
}

int64_t use_ring_lease(struct holding *held, uint32_t nr, const uint64_t a[6])
{
    bool plain = nr == __NR_read || nr == __NR_write;
    int flags = plain ? 0 : (int)a[3];
    struct transfer t = {(char *)a[1], a[2], .writing = nr == __NR_write || nr == __NR_sendto,
                         .whole = flags & MSG_WAITALL};
    if (!t.len || t.len > TRANSFER_MAX || (flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL | MSG_WAITALL)) ||
        (!plain && a[4]) || !look(&t, held->lease))
        return UNANSWERED;

    const uint64_t loan = t.head >> CURSOR_LOAN_SHIFT;
    int64_t count;
    while ((count = t.writing ? write_ring(&t) : read_ring(&t)) == MUST_WAIT) {
        /* The sentry must see a full ring, to know that a writer wants to hear of room. */
        if ((held->rights & LEASE_NONBLOCKING) || (flags & MSG_DONTWAIT))
            return t.writing ? UNANSWERED : -EAGAIN;
        /* Whoever took the ring back may be waiting for the part of this write that fits. */
        if (!await_change(&t, held, a[0]) || !look(&t, held->lease) ||
            (t.writing && t.head >> CURSOR_LOAN_SHIFT != loan))
            return UNANSWERED;
    }
    if (count > 0)
        wake_sleepers(t.ring);
    return count;
}
