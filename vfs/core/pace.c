#include "vfs/core/pace.h"

/* Idle time that may be spent later, which also makes up for late wake-ups. */
#define SAVINGS_MAX (10 * MILLISECOND)
/* Past this every call waits, or a guest could leave its debts to threads that it kills. */
#define DEBT_MAX (5 * SECOND)

static uint64_t rate;
static nanos paid_until;

void pace_set_rate(uint64_t bytes_a_second)
{
    rate = bytes_a_second;
}

void pace_charge(size_t bytes)
{
    if (!rate || !current_call)
        return;
    paid_until =
        time_add(MAX(paid_until, time_now() - SAVINGS_MAX), (nanos)(bytes * SECOND / rate));
    current_call->not_before = paid_until;
}

bool pace_holds(struct call *call)
{
    if (!rate)
        return false;
    call->deadline = MAX(call->not_before, paid_until - DEBT_MAX);
    return call->deadline > time_now();
}
