#include "vfs/io/arena.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arch/layout.h"
#include "base/account.h"

static int memfd;

static void set_up(void)
{
    memfd = arena_init();
    cr_assert_geq(memfd, 0);
}

TestSuite(arena, .init = set_up);

Test(arena, blocks_are_aligned_to_their_size_and_lie_in_the_memfd)
{
    for (size_t size = ARENA_BLOCK_MIN; size <= ARENA_BLOCK_MAX; size *= 2) {
        cr_assert_not_null(arena_alloc(size));
        char *block = arena_alloc(size / 2 + 1), last;
        cr_assert_eq((uintptr_t)block % size, 0);
        block[size - 1] = 'x';
        cr_assert_eq(pread(memfd, &last, 1, (off_t)((uintptr_t)block - ARENA_BASE + size - 1)), 1);
        cr_assert_eq(last, 'x');
    }
    cr_assert_null(arena_alloc(ARENA_BLOCK_MAX + 1));
}

Test(arena, live_blocks_never_overlap)
{
    struct {
        unsigned char *bytes;
        size_t size;
    } blocks[255] = {0};
    unsigned seed = 1;
    for (int step = 0; step < 10000; step++) {
        size_t i = rand_r(&seed) % ARRAY_SIZE(blocks);
        unsigned char *old = blocks[i].bytes;
        cr_assert(!old || (old[0] == i && memcmp(old, old + 1, blocks[i].size - 1) == 0));
        arena_free(old);
        blocks[i].size = 1 + rand_r(&seed) % (ARENA_BLOCK_MIN << (rand_r(&seed) % 13));
        blocks[i].bytes = memset(arena_alloc(blocks[i].size), (int)i, blocks[i].size);
    }
}

Test(arena, the_limit_bounds_its_pages_and_freeing_gives_them_back)
{
    void *blocks[8 * MIB / PAGE_BYTES + 1];
    size_t count = 0;
    struct stat status;
    account_set_limit(ACCOUNT_MEMORY, 8 * MIB);
    while (count < ARRAY_SIZE(blocks) && (blocks[count] = arena_alloc(PAGE_BYTES)))
        memset(blocks[count++], 1, PAGE_BYTES);
    cr_assert(count > 7 * MIB / PAGE_BYTES && count < ARRAY_SIZE(blocks));

    while (count > 0)
        arena_free(blocks[--count]);
    cr_assert_eq(fstat(memfd, &status), 0);
    cr_assert_leq(status.st_blocks * 512, account_used(ACCOUNT_MEMORY));
    cr_assert_lt(account_used(ACCOUNT_MEMORY), 4 * MIB);
}

Test(arena, whoever_holds_the_memfd_cannot_shrink_it)
{
    cr_assert_not_null(arena_alloc(1));
    cr_assert_eq(ftruncate(memfd, 0), -1);
}
