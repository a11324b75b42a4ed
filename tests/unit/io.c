/* The test's own process stands in for the guest. */
#include "vfs/io/io.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/account.h"

#define UNMAPPED ((void *)PAGE_BYTES)

static char text[] = "abcdefgh";

static void be_the_guest(void)
{
    static struct guest_memory self;
    self.host_pid = getpid();
    guest_select(&self);
}

TestSuite(io, .init = be_the_guest);

static int from_vector(struct io *io, const struct iovec *vector, size_t count)
{
    return io_guest_vector(io, (guest_ptr){(uintptr_t)vector}, count);
}

Test(io, a_transfer_is_short_at_the_end_of_the_buffer)
{
    struct io io = io_local(text, 5);
    cr_assert_eq(io_put(&io, "12", 2), 2);
    cr_assert_eq(io_put(&io, "3456", 4), 3);
    cr_assert_eq(io_put(&io, "7", 1), 0);
    cr_assert(io.done == 5 && io.left == 0);
    cr_assert_str_eq(text, "12345fgh");
}

Test(io, a_vector_is_one_stream_that_can_be_sought)
{
    struct iovec vector[] = {{NULL, 0}, {text + 6, 2}, {NULL, 0}, {text, 3}};
    char got[8] = "";
    AUTO_IO struct io io = {0};
    cr_assert_eq(from_vector(&io, vector, ARRAY_SIZE(vector)), 0);
    cr_assert_eq(io_get(&io, got, sizeof got), 5);
    cr_assert_str_eq(got, "ghabc");

    io_seek(&io, 1);
    cr_assert_eq(io_put(&io, "12", 2), 2);
    io_seek(&io, 4);
    cr_assert_eq(io_put_zeroes(&io, 9), 1);
    cr_assert_arr_eq(text, "2b\0defg1", sizeof text);
}

Test(io, a_fault_is_an_error_only_if_nothing_got_through)
{
    struct iovec vector[] = {{text, 2}, {UNMAPPED, 2}};
    AUTO_IO struct io io = {0};
    cr_assert_eq(from_vector(&io, vector, 2), 0);
    cr_assert_eq(io_put(&io, "1234", 4), 2);
    cr_assert_eq(io_put(&io, "34", 2), -EFAULT);
    cr_assert_eq(io.done, 2);
}

Test(io, a_bad_vector_is_refused_and_leaks_nothing)
{
    struct iovec negative[] = {{text, 1}, {text, SIZE_MAX}};
    struct io io;
    cr_assert_eq(from_vector(&io, negative, 2), -EINVAL);
    cr_assert_eq(from_vector(&io, negative, UIO_MAXIOV + 1), -EINVAL);
    cr_assert_eq(from_vector(&io, UNMAPPED, 2), -EFAULT);
    cr_assert_eq(account_used(ACCOUNT_MEMORY), 0);
}

Test(io, a_transfer_is_cut_to_linuxs_maximum)
{
    struct iovec huge[] = {{UNMAPPED, 3 * GIB / 2}, {UNMAPPED, 3 * GIB / 2}};
    AUTO_IO struct io io = {0};
    cr_assert_eq(from_vector(&io, huge, 2), 0);
    cr_assert_eq(io.left, IO_MAX_BYTES);
    cr_assert_eq(io_guest((guest_ptr){PAGE_BYTES}, 3 * GIB).left, IO_MAX_BYTES);
}
