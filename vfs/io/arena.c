/*
 * The arena is cut into chunks of ARENA_BLOCK_MAX, and each chunk in use into blocks of one size.
 * The charge is by the chunk. A few empty chunks keep their pages, since new ones cost a fault
 * each; the rest go back to the host.
 */
#include "vfs/io/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/layout.h"
#include "base/account.h"
#include "base/heap.h"
#include "base/list.h"

#define CHUNK_BYTES     ARENA_BLOCK_MAX
#define CHUNK_MAX       (ARENA_BYTES / CHUNK_BYTES)
#define BITMAP_WORDS    (CHUNK_BYTES / ARENA_BLOCK_MIN / 64)
#define GROWTH_CHUNKS   32
#define WARM_CHUNKS_MAX 32
#define SHIFT_MIN       __builtin_ctzl(ARENA_BLOCK_MIN)
#define SHIFT_MAX       __builtin_ctzl(ARENA_BLOCK_MAX)

struct chunk {
    struct list link; /* on `partial`, `warm` or `cold`; on none while it is full */
    size_t index;
    unsigned shift, used;
    uint64_t taken[BITMAP_WORDS];
    struct limbo {
        struct list link;
        struct chunk *chunk;
        uint64_t blocks[BITMAP_WORDS];
    } limbo[2];
};

static int memfd = -1;
static struct chunk **chunks;
static size_t chunk_count, warm_count;
static struct list partial[SHIFT_MAX + 1], warm, cold;

int arena_init(void)
{
    memfd = memfd_create("cordon-arena", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memfd < 0 || fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) < 0 ||
        mmap((void *)ARENA_BASE, ARENA_BYTES, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED_NOREPLACE | MAP_NORESERVE, memfd, 0) == MAP_FAILED)
        return -errno;
    return memfd;
}

static struct chunk *create_chunk(void)
{
    if (chunk_count % GROWTH_CHUNKS == 0) { /* the table and the file are full */
        size_t room = chunk_count + GROWTH_CHUNKS;
        struct chunk **table =
            room <= CHUNK_MAX ? heap_resize(chunks, room * sizeof(struct chunk *)) : NULL;
        chunks = table ?: chunks;
        if (!table || ftruncate(memfd, (off_t)(room * CHUNK_BYTES)) < 0)
            return NULL;
    }
    struct chunk *chunk = heap_new(struct chunk);
    if (chunk) {
        chunk->index = chunk_count;
        chunks[chunk_count++] = chunk;
    }
    return chunk;
}

static struct chunk *take_empty_chunk(void)
{
    struct chunk *chunk = list_first(&warm, struct chunk, link);
    if (chunk) {
        warm_count--;
    } else {
        if (!account_charge(ACCOUNT_MEMORY, CHUNK_BYTES))
            return NULL;
        chunk = list_first(&cold, struct chunk, link) ?: create_chunk();
        if (!chunk) {
            account_refund(ACCOUNT_MEMORY, CHUNK_BYTES);
            return NULL;
        }
    }
    list_remove(&chunk->link);
    return chunk;
}

static void release_chunk(struct chunk *chunk)
{
    bool roomy = account_used(ACCOUNT_MEMORY) < account_limit(ACCOUNT_MEMORY) / 4;
    if ((roomy && warm_count < WARM_CHUNKS_MAX) ||
        fallocate(memfd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)(chunk->index * CHUNK_BYTES), CHUNK_BYTES) < 0) {
        list_prepend(&warm, &chunk->link);
        warm_count++;
        return;
    }
    list_prepend(&cold, &chunk->link);
    account_refund(ACCOUNT_MEMORY, CHUNK_BYTES);
}

void *arena_alloc(size_t size)
{
    if (size > ARENA_BLOCK_MAX)
        return NULL;
    unsigned shift = size <= ARENA_BLOCK_MIN ? SHIFT_MIN : 64 - __builtin_clzl(size - 1);
    struct chunk *chunk = list_first(&partial[shift], struct chunk, link);
    if (!chunk) {
        chunk = take_empty_chunk();
        if (!chunk)
            return NULL;
        chunk->shift = shift;
        list_prepend(&partial[shift], &chunk->link);
    }

    size_t word = 0;
    while (chunk->taken[word] == UINT64_MAX)
        word++;
    unsigned bit = __builtin_ctzl(~chunk->taken[word]);
    chunk->taken[word] |= (uint64_t)1 << bit;
    if (++chunk->used == CHUNK_BYTES >> shift)
        list_remove(&chunk->link);
    return (char *)ARENA_BASE + chunk->index * CHUNK_BYTES + ((word * 64 + bit) << shift);
}

void arena_fill(void *at, const void *bytes, size_t len)
{
    if (pwrite(memfd, bytes, len, (char *)at - (char *)ARENA_BASE) != (ssize_t)len)
        memcpy(at, bytes, len);
}

static struct chunk *locate(const void *block, size_t *word, uint64_t *bit)
{
    size_t offset = (const char *)block - (const char *)ARENA_BASE;
    struct chunk *chunk = chunks[offset / CHUNK_BYTES];
    size_t slot = (offset % CHUNK_BYTES) >> chunk->shift;
    *word = slot / 64;
    *bit = (uint64_t)1 << (slot % 64);
    return chunk;
}

static void free_blocks(struct chunk *chunk, size_t word, uint64_t bits)
{
    chunk->taken[word] &= ~bits;
    chunk->used -= __builtin_popcountl(bits);
    list_remove(&chunk->link);
    if (chunk->used == 0)
        release_chunk(chunk);
    else
        list_prepend(&partial[chunk->shift], &chunk->link);
}

void arena_free(void *block)
{
    size_t word;
    uint64_t bit;
    if (block) {
        struct chunk *chunk = locate(block, &word, &bit);
        free_blocks(chunk, word, bit);
    }
}

/* One of each chunk's two limbos collects retired blocks, while the other holds the condemned. */
static struct list limbos[2];
static bool collecting;
static void (*retire_hook)(void);

void arena_on_retire(void (*hook)(void))
{
    retire_hook = hook;
}

void arena_retire(void *block)
{
    if (!block || !retire_hook) {
        arena_free(block);
        return;
    }
    size_t word;
    uint64_t bit;
    struct chunk *chunk = locate(block, &word, &bit);
    struct limbo *limbo = &chunk->limbo[collecting];
    limbo->chunk = chunk;
    limbo->blocks[word] |= bit;
    if (!list_linked(&limbo->link))
        list_append(&limbos[collecting], &limbo->link);
    retire_hook();
}

bool arena_condemn_retired(void)
{
    collecting = !collecting;
    return !list_empty(&limbos[!collecting]);
}

void arena_free_condemned(void)
{
    list_for_each(limbo, &limbos[!collecting], struct limbo, link) {
        list_remove(&limbo->link);
        for (size_t word = 0; word * 64 < CHUNK_BYTES >> limbo->chunk->shift; word++) {
            if (limbo->blocks[word])
                free_blocks(limbo->chunk, word, limbo->blocks[word]);
            limbo->blocks[word] = 0;
        }
    }
}
