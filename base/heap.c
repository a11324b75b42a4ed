#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

#include "base/account.h"

/* Precedes each block. Its charge covers this header and the allocator's own. */
struct header {
    _Alignas(16) size_t charge; /* 0 if the pager placed it */
    union {
        struct heap_pool *pool; /* in that case */
        uint64_t *tally;        /* otherwise: of `pageable_bytes`, or NULL */
    };
};

static heap_pager *pager;
static uint64_t pageable_bytes[HEAP_USES];

#define OVERHEAD (2 * sizeof(struct header))

static struct header *header_of(void *block)
{
    return block ? (struct header *)block - 1 : NULL;
}

void *heap_resize(void *block, size_t size)
{
    struct header *old = header_of(block);
    size_t before = old ? old->charge : 0;
    size_t after;
    if (__builtin_add_overflow(size, OVERHEAD, &after))
        return NULL;
    size_t growth = after > before ? after - before : 0;
    if (!account_charge(ACCOUNT_MEMORY, growth))
        return NULL;

    struct header *header = realloc(old, sizeof *header + size);
    if (!header) {
        account_refund(ACCOUNT_MEMORY, growth);
        return NULL;
    }
    account_refund(ACCOUNT_MEMORY, before + growth - after);
    *header = (struct header){.charge = after};
    return header + 1;
}

void *heap_alloc(size_t size)
{
    void *block = heap_resize(NULL, size);
    return block ? memset(block, 0, size) : NULL;
}

void *heap_alloc_array(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : heap_alloc(total);
}

char *heap_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = heap_resize(NULL, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void *heap_alloc_pageable(size_t size, enum heap_use use)
{
    struct heap_pool *pool;
    struct header *header = pager ? pager(sizeof *header + size, use, &pool) : NULL;
    if (header) {
        *header = (struct header){.pool = pool};
        return memset(header + 1, 0, size);
    }

    void *block = heap_alloc(size);
    if (block) {
        header_of(block)->tally = &pageable_bytes[use];
        pageable_bytes[use] += header_of(block)->charge;
    }
    return block;
}

void heap_set_pager(heap_pager *chosen)
{
    pager = chosen;
}

bool heap_is_paged(void *block)
{
    return !header_of(block)->charge;
}

uint64_t heap_pageable_bytes(enum heap_use use)
{
    return pageable_bytes[use];
}

void heap_free(void *block)
{
    struct header *header = header_of(block);
    if (!header)
        return;
    if (!header->charge) {
        header->pool->give_back(header->pool, header);
        return;
    }
    if (header->tally)
        *header->tally -= header->charge;
    account_refund(ACCOUNT_MEMORY, header->charge);
    free(header);
}
