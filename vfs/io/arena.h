/*
 * The arena: one memfd, mapped at ARENA_BASE in the sentry and in every guest. It holds mailboxes,
 * leases, stream buffers and the data of in-memory files.
 *
 * Any guest can change any byte of it at any time. The sentry keeps no pointer, length or index
 * here that it trusts, and the allocator's own records are in private memory.
 */
#pragma once

#include "base/compiler.h"

#define ARENA_BLOCK_MIN ((size_t)64)
#define ARENA_BLOCK_MAX ((size_t)256 * 1024)

/* Maps the arena, once. Returns its memfd, which stays the arena's own, or -errno. */
MUST_CHECK int arena_init(void);

/*
 * A block of `size` rounded up to a power of two and aligned to that, charged to the memory limit.
 * Its contents are arbitrary. NULL if the limit is reached.
 */
MUST_CHECK void *arena_alloc(size_t size);
void arena_free(void *block);
/* memcpy into a block, but quicker for many pages that are new: none is faulted in or zeroed. */
void arena_fill(void *at, const void *bytes, size_t len);

/*
 * Frees a block that a guest may still be using under a lease, in three steps. Retiring it calls
 * the hook; some time later, all the retired blocks are condemned (false if there are none); and
 * when no guest can be using those, they are freed. Without a hook, retiring is freeing.
 */
void arena_retire(void *block);
void arena_on_retire(void (*hook)(void));
bool arena_condemn_retired(void);
void arena_free_condemned(void);
