/* Pipes and stream sockets, read and written in place. */
#include <linux/futex.h>
#include <linux/limits.h>

#include "loader/stub/lease.h"

#define MSG_DONTWAIT 0x40
#define MSG_WAITALL  0x100
#define MSG_NOSIGNAL 0x4000

/* Bytes move in pieces, so that a reader on another core can copy one while the next is written. */
#define PIECE_BYTES (16 * KIB)

#define SPIN_TICKS 20000

/* In place of a count: the ring is empty, or full. */
#define MUST_WAIT (NOT_LEASED + 1)

static struct shared_ring *find_ring(const struct ring_name *shared)
{
    struct ring_name name = LOAD_SHARED(*shared);
    struct shared_ring *ring = arena_block(name.ring);
    return name.ring && LOAD_SHARED(ring->id) == name.id ? ring : NULL;
}

/* What goes with a cursor. It is the current one if that cursor has not changed since. */
struct buffer {
    char *data;
    uint32_t size, capacity;
};

static struct buffer load_buffer(const struct shared_ring *ring)
{
    return (struct buffer){arena_block(LOAD_SHARED(ring->data)), LOAD_SHARED(ring->size),
                           LOAD_SHARED(ring->capacity)};
}

static bool copy_round(struct buffer buffer, uint32_t cursor, char *bytes, size_t len, bool writing)
{
    size_t at = cursor & (buffer.size - 1);
    size_t first = MIN(len, buffer.size - at);
    if (writing)
        return guest_copy(buffer.data + at, bytes, first) &&
               guest_copy(buffer.data, bytes + first, len - first);
    return guest_copy(bytes, buffer.data + at, first) &&
           guest_copy(bytes + first, buffer.data, len - first);
}

static uint64_t advanced(uint64_t cursor, size_t count)
{
    return (cursor & ~(uint64_t)UINT32_MAX) | (uint32_t)(cursor + count);
}

static void wake_sleepers(uint32_t *word)
{
    uint32_t seen = LOAD_SHARED(*word);
    if (seen % 2 && REPLACE_SHARED(*word, seen, seen + 1))
        HOST(futex, word, FUTEX_WAKE, INT32_MAX);
}

/* A reader copies first, and the bytes are its own if the cursor is then still where it was. */
static int64_t read_piece(struct shared_ring *ring, char *to, size_t len, bool whole)
{
    uint64_t tail = LOAD_SHARED(ring->tail);
    struct buffer buffer = load_buffer(ring);
    uint32_t used = LOAD_SHARED(ring->head) - tail;
    if (!(tail & CURSOR_LENT) || used > buffer.size ||
        (used < len && (whole || LOAD_SHARED(ring->partial))))
        return NOT_LEASED;
    if (!used)
        return LOAD_SHARED(ring->tail) == tail ? MUST_WAIT : NOT_LEASED;
    len = MIN(len, used);
    if (!copy_round(buffer, tail, to, len, false) ||
        !REPLACE_SHARED(ring->tail, tail, advanced(tail, len)))
        return NOT_LEASED;
    wake_sleepers(&ring->writers_asleep);
    return (int64_t)len;
}

/* Writes at least `least` bytes, or none. */
static int64_t write_piece(struct shared_ring *ring, char *from, size_t len, size_t least)
{
    uint64_t head = LOAD_SHARED(ring->head);
    struct buffer buffer = load_buffer(ring);
    uint32_t used = head - LOAD_SHARED(ring->tail);
    uint32_t limit = MIN(buffer.size, buffer.capacity);
    if ((head & (CURSOR_LENT | CURSOR_BUSY)) != CURSOR_LENT || used > limit)
        return NOT_LEASED;
    /* Only the sentry can enlarge the buffer. */
    if (limit - used < len && buffer.size < buffer.capacity)
        return NOT_LEASED;
    if (limit - used < least)
        return MUST_WAIT;

    len = MIN(len, limit - used);
    if (!REPLACE_SHARED(ring->head, head, head | CURSOR_BUSY))
        return NOT_LEASED;
    bool copied = copy_round(buffer, head, from, len, true);
    if (!REPLACE_SHARED(ring->head, head | CURSOR_BUSY, advanced(head, copied ? len : 0)) ||
        !copied)
        return NOT_LEASED;
    wake_sleepers(&ring->readers_asleep);
    return (int64_t)len;
}

/* One call's progress. */
struct transfer {
    struct holding *held;
    unsigned fd;
    bool writing, blocking, whole;
    struct shared_ring *ring;
    uint64_t head, tail; /* as they were before the last attempt */
};

static bool ring_changed(const void *argument)
{
    const struct transfer *transfer = argument;
    return LOAD_SHARED(transfer->ring->head) != transfer->head ||
           LOAD_SHARED(transfer->ring->tail) != transfer->tail;
}

/* False if the sentry should take the call over: it alone knows what to do about a signal. */
static bool await_change(const struct transfer *transfer)
{
    struct holding *held = transfer->held;
    if (LOAD_SHARED(held->mailbox->attention))
        return false;
    if (spin_until(held->thread, SPIN_TICKS, ring_changed, transfer))
        return true;
    /* Only the sentry can keep the file open if another thread closes the descriptor. */
    if (LOAD_SHARED(held->mailbox->fds->has_company))
        return false;

    uint32_t *word =
        transfer->writing ? &transfer->ring->writers_asleep : &transfer->ring->readers_asleep;
    uint32_t asleep = OR_SHARED(*word, 1) | 1;
    if (ring_changed(transfer))
        return true;
    lease_let_go(held);
    return host_futex_wait(word, FUTEX_WAIT, asleep, 0) != -EINTR && lease_hold(held, transfer->fd);
}

/* Moves one piece, waiting for that if need be. */
static int64_t move_piece(struct transfer *transfer, char *bytes, size_t len, size_t least)
{
    for (;;) {
        const struct shared_lease *lease = transfer->held->lease;
        transfer->ring = find_ring(transfer->writing ? &lease->rings.out : &lease->rings.in);
        if (!transfer->ring || !(transfer->held->rights & LEASE_RINGS))
            return NOT_LEASED;
        transfer->head = LOAD_SHARED(transfer->ring->head);
        transfer->tail = LOAD_SHARED(transfer->ring->tail);
        int64_t count = transfer->writing ? write_piece(transfer->ring, bytes, len, least)
                                          : read_piece(transfer->ring, bytes, len, transfer->whole);
        if (count != MUST_WAIT || !transfer->blocking)
            return count;
        if (!await_change(transfer))
            return NOT_LEASED;
    }
}

static int64_t read_ring(struct transfer *transfer, char *to, size_t len)
{
    /* All at once, or another reader could take bytes from the middle of what this one gets. */
    int64_t count = move_piece(transfer, to, len, 1);
    return count == MUST_WAIT ? -EAGAIN : count;
}

static int64_t write_ring(struct transfer *transfer, char *from, size_t len)
{
    size_t done = 0;
    while (done < len) {
        size_t piece = MIN(len - done, PIECE_BYTES);
        int64_t count = move_piece(transfer, from + done, piece, MIN(piece, PIPE_BUF));
        /* The sentry must see a full ring, to know that this writer wants to hear of room. */
        if (count < 0) {
            transfer->held->thread->written = done;
            return NOT_LEASED;
        }
        done += count;
    }
    return (int64_t)done;
}

int64_t use_ring_lease(struct holding *held, uint32_t nr, const uint64_t a[6])
{
    bool plain = nr == __NR_read || nr == __NR_write;
    int flags = plain ? 0 : (int)a[3];
    struct transfer transfer = {.held = held,
                                .fd = a[0],
                                .whole = flags & MSG_WAITALL,
                                .writing = nr == __NR_write || nr == __NR_sendto,
                                .blocking =
                                    !(held->rights & LEASE_NONBLOCKING) && !(flags & MSG_DONTWAIT)};
    if (!a[2] || a[2] > TRANSFER_MAX || (flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL | MSG_WAITALL)) ||
        (!plain && a[4]))
        return NOT_LEASED;
    return transfer.writing ? write_ring(&transfer, (char *)a[1], a[2])
                            : read_ring(&transfer, (char *)a[1], a[2]);
}
