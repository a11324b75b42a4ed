#include "vfs/io/ring.h"

#include <errno.h>

#include "base/heap.h"
#include "base/random.h"
#include "vfs/io/arena.h"

#define FIRST_SIZE ((size_t)512)

/* An empty ring keeps no buffer unless it is shared, and then none larger than this. */
#define IDLE_SIZE_MAX ((size_t)64 * 1024)

static void free_buffer(char *data, size_t size)
{
    if (size <= ARENA_BLOCK_MAX)
        arena_retire(data);
    else
        heap_free(data);
}

/* Moves `len` bytes between `io` and the buffer, from `skip` bytes after the first one queued. */
static long transfer(struct ring *ring, struct io *io, size_t skip, size_t len, bool writing)
{
    size_t moved = 0;
    while (moved < len) {
        size_t at = (ring->consumed + skip + moved) & (ring->size - 1);
        size_t want = MIN(len - moved, ring->size - at);
        long count =
            writing ? io_get(io, ring->data + at, want) : io_put(io, ring->data + at, want);
        if (count < 0)
            return moved ? (long)moved : count;
        moved += count;
    }
    return (long)moved;
}

static int move_to_new_buffer(struct ring *ring, size_t size)
{
    char *data = size <= ARENA_BLOCK_MAX ? arena_alloc(size) : heap_resize(NULL, size);
    if (!data)
        return -ENOMEM;
    size_t at = ring->consumed & (size - 1);
    size_t before_end = MIN(ring->used, size - at);
    struct io back = io_local(data + at, before_end), front = io_local(data, at);
    transfer(ring, &back, 0, before_end, false);
    transfer(ring, &front, before_end, ring->used - before_end, false);
    free_buffer(ring->data, ring->size);
    ring->data = data;
    ring->size = size;
    ring->haunted = false;
    return 0;
}

/* ---- Lending. ---- */

void ring_recall(struct ring *ring)
{
    struct shared_ring *shared = ring->shared;
    if (!shared)
        return;
    loop_schedule(&ring->lending);
    if (!ring->lent)
        return;
    ring->lent = false;

    uint64_t head = AND_SHARED(shared->head, ~CURSOR_LENT);
    uint64_t tail = AND_SHARED(shared->tail, ~CURSOR_LENT);
    ring->consumed += (uint32_t)(tail - ring->consumed);
    ring->used = MIN((uint32_t)(head - tail), ring->size);
    /* A writer that was caught half way will not be counted, but its copy may yet land. */
    ring->haunted = head & CURSOR_BUSY;

    uint32_t asleep = LOAD_SHARED(shared->asleep);
    if (asleep % 2) {
        STORE_SHARED(shared->asleep, asleep + 1);
        loop_wake_futex(&shared->asleep);
    }
}

static void lend(struct work *work)
{
    struct ring *ring = container_of(work, struct ring, lending);
    struct shared_ring *shared = ring->shared;
    uint64_t terms = ring->size <= ARENA_BLOCK_MAX ? ring->terms(ring) : 0;
    if (ring->haunted && move_to_new_buffer(ring, ring->size))
        terms = 0;
    if (!terms)
        return;

    shared->data = arena_ref_of(ring->data);
    shared->size = ring->size;
    shared->capacity = ring->capacity;
    shared->partial = terms & RING_PARTIAL;
    uint64_t loan = ++ring->loans << CURSOR_LOAN_SHIFT;
    uint32_t tail = ring->consumed;
    uint32_t head = tail + ring->used;
    /* Each side reads the other's cursor only after its own, so neither is lent until both are set.
     */
    STORE_SHARED(shared->head, loan | head);
    STORE_SHARED(shared->tail, loan | tail | (terms & RING_READS ? CURSOR_LENT : 0));
    STORE_SHARED(shared->head, loan | head | (terms & RING_WRITES ? CURSOR_LENT : 0));
    ring->lent = true;
}

struct ring_name ring_share(struct ring *ring, uint64_t (*terms)(struct ring *ring))
{
    if (!ring->shared && (ring->shared = arena_alloc(sizeof *ring->shared))) {
        ring->id = (uint32_t)random_u64() | 1;
        *ring->shared = (struct shared_ring){.id = ring->id, .asleep = ring->id + 1};
        ring->terms = terms;
        ring->lending.run = lend;
        loop_schedule(&ring->lending);
    }
    return (struct ring_name){arena_ref_of(ring->shared), ring->id};
}

/* ---- The queue. ---- */

static void drop_buffer(struct ring *ring)
{
    free_buffer(TAKE(ring->data), ring->size);
    ring->size = 0;
    ring->haunted = false;
}

void ring_release(struct ring *ring)
{
    ring_recall(ring);
    list_remove(&ring->lending.link);
    if (ring->shared)
        STORE_SHARED(ring->shared->id, 0);
    arena_retire(ring->shared);
    drop_buffer(ring);
    *ring = (struct ring){.capacity = ring->capacity};
}

size_t ring_used(struct ring *ring)
{
    ring_recall(ring);
    return ring->used;
}

size_t ring_space(struct ring *ring)
{
    size_t used = ring_used(ring);
    return ring->capacity > used ? ring->capacity - used : 0;
}

uint64_t ring_consumed(struct ring *ring)
{
    ring_recall(ring);
    return ring->consumed;
}

static int make_room(struct ring *ring, size_t len)
{
    size_t size = MAX(ring->size, FIRST_SIZE);
    while (size < ring->used + len)
        size *= 2;
    return len && (size != ring->size || ring->haunted) ? move_to_new_buffer(ring, size) : 0;
}

int ring_reserve(struct ring *ring, size_t len, struct iovec parts[2])
{
    ring_recall(ring);
    if (make_room(ring, len))
        return -ENOMEM;
    size_t at = (ring->consumed + ring->used) & (ring->size - 1);
    parts[0] = (struct iovec){ring->data + at, MIN(len, ring->size - at)};
    parts[1] = (struct iovec){ring->data, len - parts[0].iov_len};
    return 0;
}

void ring_commit(struct ring *ring, size_t len)
{
    ring->used += len;
    ring_consume(ring, 0); /* in case it is still empty */
}

long ring_write(struct ring *ring, struct io *from, size_t max)
{
    size_t space = ring_space(ring);
    size_t len = MIN(MIN(max, from->left), space);
    if (make_room(ring, len))
        return -ENOMEM;
    long count = transfer(ring, from, ring->used, len, true);
    if (count > 0)
        ring->used += count;
    return count;
}

long ring_peek(struct ring *ring, struct io *to, size_t skip, size_t max)
{
    if (skip >= ring_used(ring))
        return 0;
    return transfer(ring, to, skip, MIN(MIN(max, to->left), ring->used - skip), false);
}

void ring_consume(struct ring *ring, size_t len)
{
    size_t used = ring_used(ring);
    len = MIN(len, used);
    ring->consumed += len;
    ring->used -= len;
    if (!ring->used && (!ring->shared || ring->size > IDLE_SIZE_MAX))
        drop_buffer(ring);
}

long ring_read(struct ring *ring, struct io *to, size_t max)
{
    long count = ring_peek(ring, to, 0, max);
    if (count > 0)
        ring_consume(ring, count);
    return count;
}
