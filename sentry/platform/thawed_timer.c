/*
 * Only the warden knows how long the guests have been free to run. Nearly every wait ends early, so
 * the first half of one goes by the sentry's own clock, and asks nothing.
 */
#include "sentry/platform/thawed_timer.h"

#include "abi/warden/client.h"

void thawed_timer_start(struct thawed_timer *wait, nanos span)
{
    wait->half = span / 2;
    wait->ends = 0;
    timer_arm(&wait->timer, time_now() + wait->half);
}

bool thawed_timer_expired(struct thawed_timer *wait)
{
    nanos now;
    struct warden_exchange exchange = {.reply = &now, .reply_size = sizeof now};
    if (!wait->half || warden_ask(REQUEST_THAWED_TIME, &exchange) != sizeof now)
        return true;
    wait->ends = wait->ends ?: now + wait->half;
    if (now >= wait->ends)
        return true;
    timer_arm(&wait->timer, time_now() + wait->half);
    return false;
}
