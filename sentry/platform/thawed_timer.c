/*
 * Only the warden knows how long the guests have been free to run. Nearly every wait ends early, so
 * the first half of one goes by the sentry's own clock, and asks nothing.
 */
#include "sentry/platform/thawed_timer.h"

static void time_told(struct warden_query *query, long result, const void *reply, int fd)
{
    struct thawed_timer *wait = container_of(query, struct thawed_timer, query);
    nanos now = result == sizeof now ? *(const nanos *)reply : NEVER;

    wait->ends = wait->ends ?: time_add(now, wait->half);
    if (now >= wait->ends)
        wait->expired(wait);
    else
        timer_arm(&wait->timer, time_now() + wait->half);
}

static void half_passed(struct timer *timer)
{
    struct thawed_timer *wait = container_of(timer, struct thawed_timer, timer);

    if (wait->half)
        warden_query_send(&wait->query, REQUEST_THAWED_TIME, NULL, 0, -1);
    else
        wait->expired(wait);
}

void thawed_timer_start(struct thawed_timer *wait, nanos span)
{
    thawed_timer_cancel(wait);
    *wait = (struct thawed_timer){wait->expired, .timer.fire = half_passed,
                                  .query.answered = time_told, .half = span / 2};
    timer_arm(&wait->timer, time_now() + wait->half);
}

void thawed_timer_cancel(struct thawed_timer *wait)
{
    timer_cancel(&wait->timer);
    warden_query_cancel(&wait->query);
}
