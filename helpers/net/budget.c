#include "helpers/net/budget.h"

#include "helpers/net/check.h"

#define BURST               (50 * MILLISECOND)
#define SLOTS_MAX           16384
#define RESERVE_DESCRIPTORS 128 /* for the resolver */

/* The time at which all that has passed is paid for. */
static nanos paid_until;
static size_t slots, slots_used;

size_t rate_allowance(void)
{
    if (!net_settings.net_rate)
        return SIZE_MAX;
    nanos credit = MIN(time_now() - paid_until, BURST);
    return credit > 0 ? (size_t)((double)credit * (double)net_settings.net_rate / SECOND) + 1 : 0;
}

void rate_spend(size_t bytes)
{
    if (net_settings.net_rate)
        paid_until = MAX(paid_until, time_now() - BURST) +
                     (nanos)((double)bytes * SECOND / (double)net_settings.net_rate);
}

nanos rate_next_refill(void)
{
    return net_settings.net_rate ? paid_until + BURST / 4 : 0;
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
