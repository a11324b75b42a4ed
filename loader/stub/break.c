/* brk, which needs nothing that the sentry has. */
#include <linux/mman.h>

#include "loader/stub/stub.h"

static uint64_t break_floor, break_now;

void break_start(uint64_t address)
{
    break_floor = break_now = address;
}

uint64_t break_move(uint64_t address)
{
    uint64_t end = page_up(break_now);
    uint64_t new_end = page_up(address);
    if (address < break_floor || address > GUEST_ADDRESS_END)
        return break_now;
    if (new_end > end && HOST(mmap, end, new_end - end, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1) < 0)
        return break_now;
    if (new_end < end)
        HOST(munmap, new_end, end - new_end);
    return break_now = address;
}
