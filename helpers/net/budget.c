#include "helpers/net/budget.h"

#define BURST               (50 * MILLISECOND)
#define SLOTS_MAX           16384
#define RESERVE_DESCRIPTORS 128 /* for the resolver */

static double nanos_a_byte;
/* The time at which all that has passed is paid for. */
static nanos paid_until;
static size_t slots, slots_used;

void rate_set(uint64_t bytes_a_second)
{
    nanos_a_byte = bytes_a_second ? (double)SECOND / (double)bytes_a_second : 0;
}

bool rate_is_limited(void)
{
    return nanos_a_byte > 0;
}

size_t rate_allowance(void)
{
    if (!rate_is_limited())
        return SIZE_MAX;
    nanos credit = MIN(time_now() - paid_until, BURST);
    return credit > 0 ? (size_t)((double)credit / nanos_a_byte) + 1 : 0;
}

void rate_spend(size_t bytes)
{
    paid_until = MAX(paid_until, time_now() - BURST) + (nanos)((double)bytes * nanos_a_byte);
}

nanos rate_next_refill(void)
{
    return rate_is_limited() ? paid_until + BURST / 4 : 0;
}

void slots_set(uint64_t descriptors)
{
    slots = MIN(SLOTS_MAX, (MAX(descriptors, RESERVE_DESCRIPTORS) - RESERVE_DESCRIPTORS) / 2);
}

bool slot_take(void)
{
    if (slots_used == slots)
        return false;
    slots_used++;
    return true;
}

void slot_give_back(void)
{
    slots_used--;
}
