#include "vfs/data/blocks.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/account.h"
#include "vfs/io/arena.h"

#define SPAN (3 * BLOCK_BYTES)

static struct quota quota;
static struct blocks blocks = {.quota = &quota};

static void set_up(void)
{
    cr_assert_geq(arena_init(), 0);
}

TestSuite(blocks, .init = set_up);

static long put(const void *bytes, uint64_t offset, size_t len)
{
    struct io from = io_local((void *)bytes, len);

    return blocks_write(&blocks, &from, offset, len);
}

Test(blocks, random_writes_and_punches_match_a_plain_array)
{
    static char model[SPAN], found[SPAN];
    unsigned seed = 1;

    for (int step = 0; step < 1000; step++) {
        size_t start = rand_r(&seed) % SPAN;
        size_t len = rand_r(&seed) % (step % 2 ? 100 : SPAN) % (SPAN - start);
        bool punch = rand_r(&seed) % 2;
        struct io to = io_local(found, SPAN);

        memset(model + start, punch ? 0 : step | 1, len);
        if (punch)
            cr_assert_eq(blocks_punch(&blocks, start, start + len), 0);
        else
            cr_assert_eq(put(model + start, start, len), (long)len);
        cr_assert_eq(blocks_read(&blocks, &to, 0, SPAN), SPAN);
        cr_assert_eq(memcmp(found, model, SPAN), 0, "step %d", step);
        cr_assert_eq(quota.used, blocks.page_count * PAGE_BYTES);
    }
    blocks_release(&blocks);
    cr_assert_eq(account_used(ACCOUNT_DISK), 0);
}

Test(blocks, holes_are_found_across_blocks)
{
    cr_assert_eq(put("ab", 2 * BLOCK_BYTES - 1, 2), 2);
    cr_assert_eq(blocks_next_data(&blocks, 0), 2 * BLOCK_BYTES - PAGE_BYTES);
    cr_assert_eq(blocks_next_hole(&blocks, 2 * BLOCK_BYTES - 1), 2 * BLOCK_BYTES + PAGE_BYTES);
    cr_assert_eq(blocks_next_data(&blocks, 2 * BLOCK_BYTES + PAGE_BYTES), UINT64_MAX);
}

Test(blocks, a_write_is_cut_at_the_quota)
{
    static const char bytes[3 * PAGE_BYTES];

    quota.limit = 2 * PAGE_BYTES;
    cr_assert_eq(put(bytes, 1, sizeof bytes), 2 * PAGE_BYTES - 1);
    cr_assert_eq(put(bytes, BLOCK_BYTES, 1), -ENOSPC);
    cr_assert_null(blocks_at(&blocks, BLOCK_BYTES));
    cr_assert_eq(put(bytes, 0, 1), 1);
}
