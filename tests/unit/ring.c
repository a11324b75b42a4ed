#include "vfs/io/ring.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/account.h"
#include "vfs/io/arena.h"

static struct ring ring = {.capacity = 8};

static void set_up(void)
{
    cr_assert_geq(arena_init(), 0);
}

TestSuite(ring, .init = set_up);

static long put(const void *bytes, size_t len)
{
    struct io from = io_local((void *)bytes, len);
    return ring_write(&ring, &from, SIZE_MAX);
}

static const char *peek(size_t skip, size_t max)
{
    static char text[32];
    struct io to = io_local(text, sizeof text - 1);
    text[ring_peek(&ring, &to, skip, max)] = '\0';
    return text;
}

Test(ring, takes_only_what_fits)
{
    cr_assert_eq(put("0123456789", 10), 8);
    cr_assert_eq(put("x", 1), 0);
    ring_consume(&ring, 3);
    cr_assert_eq(ring_space(&ring), 3);
    cr_assert_str_eq(peek(0, 99), "34567");
    cr_assert_str_eq(peek(1, 2), "45");
    cr_assert_str_eq(peek(5, 99), "");
}

Test(ring, lowering_the_capacity_loses_nothing)
{
    cr_assert_eq(put("abcdef", 6), 6);
    ring.capacity = 2;
    cr_assert_eq(ring_space(&ring), 0);
    cr_assert_eq(put("x", 1), 0);
    cr_assert_str_eq(peek(0, 99), "abcdef");
}

Test(ring, a_fault_moves_nothing)
{
    struct io unreachable = io_guest((guest_ptr){PAGE_BYTES}, 4);
    cr_assert_eq(put("ab", 2), 2);
    cr_assert_eq(ring_write(&ring, &unreachable, 4), -EFAULT);
    cr_assert_eq(ring_read(&ring, &unreachable, 4), -EFAULT);
    cr_assert_str_eq(peek(0, 99), "ab");
}

Test(ring, running_out_of_memory_keeps_what_was_queued)
{
    static char big[RING_CAPACITY_MAX];
    ring.capacity = sizeof big;
    cr_assert_eq(put("ab", 2), 2);
    account_set_limit(ACCOUNT_MEMORY, account_used(ACCOUNT_MEMORY));
    long result;
    while ((result = put(big, sizeof big)) > 0)
        continue;
    cr_assert_eq(result, -ENOMEM);
    cr_assert_str_eq(peek(0, 2), "ab");
}

Test(ring, bytes_come_out_in_order_across_wraps_and_growth)
{
    static unsigned char stream[251 + 9000], out[9000];
    for (size_t i = 0; i < sizeof stream; i++)
        stream[i] = i % 251;
    ring.capacity = 20000;
    size_t written = 0, consumed = 0;
    unsigned seed = 1;
    for (int step = 0; step < 5000; step++) {
        size_t len = rand_r(&seed) % sizeof out, queued = written - consumed;
        struct io to = io_local(out, len);
        if (rand_r(&seed) % 2) {
            cr_assert_eq(put(stream + written % 251, len), MIN(len, ring.capacity - queued));
            written += MIN(len, ring.capacity - queued);
        } else {
            cr_assert_eq(ring_read(&ring, &to, SIZE_MAX), MIN(len, queued));
            cr_assert_eq(memcmp(out, stream + consumed % 251, to.done), 0);
            consumed += to.done;
        }
        cr_assert_eq(ring_used(&ring), written - consumed);
    }
}
