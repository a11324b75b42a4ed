#include "vfs/data/slabs.h"

#include <limits.h>

#include "base/account.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/timer.h"
#include "vfs/data/spill.h"
#include "vfs/data/swap.h"

#define SIZE_STEP      32
#define SIZE_MAX_BYTES (PATH_MAX + SIZE_STEP) /* a link's target, and its header */

#define SHORTAGE_LASTS SECOND
#define RETRY_AFTER    (100 * MILLISECOND)

struct slab {
    struct heap_pool pool;
    struct list link; /* on `partial`, unless it is full */
    char *memory;
    swap_slot slot;
    uint32_t size, used;
    uint32_t untouched; /* the offset from which no block has been given out yet */
    void *free;         /* each holds the address of the next */
};

static struct list partial[SIZE_MAX_BYTES / SIZE_STEP + 1];
static nanos shortage_ends;

static void give_back(struct heap_pool *pool, void *block)
{
    struct slab *slab = container_of(pool, struct slab, pool);
    struct list *peers = &partial[slab->size / SIZE_STEP];

    *(void **)block = slab->free;
    slab->free = block;
    list_remove(&slab->link);
    /* The last with room stays, or a file that comes and goes would take a slab each time. */
    if (--slab->used || list_empty(peers)) {
        list_prepend(peers, &slab->link);
        return;
    }
    swap_unmap_segment(slab->memory, slab->slot);
    heap_free(slab);
}

static struct slab *slab_new(size_t size)
{
    static nanos retry_at;
    AUTO_FREE struct slab *slab = time_now() < retry_at ? NULL : heap_new(struct slab);

    if (!slab)
        return NULL;
    if (!(slab->memory = swap_map_segment(&slab->slot))) {
        retry_at = time_now() + RETRY_AFTER;
        return NULL;
    }
    slab->pool.give_back = give_back;
    slab->size = size;
    list_prepend(&partial[size / SIZE_STEP], &slab->link);
    return TAKE(slab);
}

/* Each lookup passes through other files' names, so those get the larger share. */
static bool belongs_in_memory(enum heap_use use)
{
    uint64_t eighth = account_limit(ACCOUNT_MEMORY) / 8;

    if (shortage_ends && time_now() >= shortage_ends)
        shortage_ends = 0;
    return !shortage_ends && heap_pageable_bytes(use) < (use == HEAP_HOT ? 3 * eighth : eighth);
}

static void *take(size_t size, enum heap_use use, struct heap_pool **pool)
{
    size = align_up(size, SIZE_STEP);
    if (size > SIZE_MAX_BYTES || belongs_in_memory(use))
        return NULL;

    struct slab *slab = list_first(&partial[size / SIZE_STEP], struct slab, link) ?: slab_new(size);

    if (!slab)
        return NULL;

    void *block = slab->free ?: slab->memory + slab->untouched;

    if (slab->free)
        slab->free = *(void **)block;
    else
        slab->untouched += size;
    if (++slab->used == SEGMENT_BYTES / size)
        list_remove(&slab->link);
    *pool = &slab->pool;
    return block;
}

void slabs_init(void)
{
    if (spill_settings.room)
        heap_set_pager(take);
}

bool slabs_take_all(void)
{
    shortage_ends = time_now() + SHORTAGE_LASTS;
    return spill_settings.room;
}
