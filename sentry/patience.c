/*
 * Only the warden knows how long the guests have been free to run. Nearly every wait ends early, so
 * the first half of one goes by the sentry's own clock, and asks nothing.
 */
#include "sentry/patience.h"

#include "base/warden_link.h"

void patience_start(struct patience *patience, nanos span)
{
    patience->half = span / 2;
    patience->ends = 0;
    timer_arm(&patience->timer, time_now() + patience->half);
}

bool patience_is_over(struct patience *patience)
{
    nanos now;
    struct warden_exchange exchange = {.reply = &now, .reply_size = sizeof now};
    if (!patience->half || warden_ask(REQUEST_THAWED_TIME, &exchange) != sizeof now)
        return true;
    patience->ends = patience->ends ?: now + patience->half;
    if (now >= patience->ends)
        return true;
    timer_arm(&patience->timer, time_now() + patience->half);
    return false;
}
