#include <criterion/criterion.h>
#include <string.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"

static bool is_taken = true;

static bool must_wait(void)
{
    return is_taken;
}

Test(message, those_that_wait_come_in_order_and_the_rest_are_counted)
{
    AUTO_CLOSE int file = memfd_holding(NULL, 0), before = dup(STDERR_FILENO);
    AUTO_TEXT struct text written = {0}, wanted = {0};
    int shown = 0;

    dup2(file, STDERR_FILENO);
    messaging.must_wait = must_wait;
    for (int i = 0; i < 3000; i++)
        notice("%1000d", i);
    message_flush();

    off_t early = lseek(file, 0, SEEK_END);

    is_taken = false;
    notice("later");
    dup2(before, STDERR_FILENO);
    while (wanted.len < MIB)
        text_printf(&wanted, "cordon: %1000d\n", shown++);
    text_printf(&wanted, "cordon: and %d more lines, for which there was no room\ncordon: later\n",
                3000 - shown);
    cr_assert(early == 0 && read_whole(file, 2 * MIB, &written) == 0);
    cr_assert(strcmp(written.data, wanted.data) == 0);
}
