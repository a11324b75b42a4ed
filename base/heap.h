/*
 * The sentry's private memory. Every allocation is charged to the sandbox's memory limit, so any
 * may fail, and the caller must turn that into the errno that Linux would give.
 */
#pragma once

#include "base/compiler.h"

MUST_CHECK void *heap_alloc(size_t size); /* zeroed */
MUST_CHECK void *heap_alloc_array(size_t count, size_t size);
/* Added bytes are not zeroed. On failure the old block stands. */
MUST_CHECK void *heap_resize(void *block, size_t size);
MUST_CHECK char *heap_strdup(const char *text);
void heap_free(void *block);

/*
 * What there is one of for each file is pageable: the pager may place it outside the limit, in
 * memory that the host can evict. Such a block is zeroed, and freed like any other, but never
 * resized.
 */
enum heap_use {
    HEAP_COLD, /* it is touched only when its own file is */
    HEAP_HOT,
    HEAP_USES
};

struct heap_pool {
    void (*give_back)(struct heap_pool *pool, void *memory);
};

/* Returns memory and its pool, or NULL to have it come from the heap. */
typedef void *heap_pager(size_t size, enum heap_use use, struct heap_pool **pool);

MUST_CHECK void *heap_alloc_pageable(size_t size, enum heap_use use);
void heap_set_pager(heap_pager *chosen);
bool heap_is_paged(void *block);
uint64_t heap_pageable_bytes(enum heap_use use); /* that the pager has not placed */

#define heap_new(type) ((type *)heap_alloc(sizeof(type)))

static inline void heap_free_at(void *variable)
{
    heap_free(*(void **)variable);
}
#define AUTO_FREE CLEANUP(heap_free_at)
