/* Ending or parking a host thread's call. */
#include <errno.h>

#include "sentry/platform/host.h"
#include "sentry/platform/lane.h"
#include "vfs/io/arena.h"

/* The host searches a listener's waiting notifications in turn, so few may stay there. */
#define PARKED_NOTIFICATIONS_MAX 8

void host_order(struct host_thread *host, struct order order)
{
    if (host->order_count < ORDER_MAX)
        host->mailbox->orders[host->order_count++] = order;
}

void host_unpark(struct host_thread *host)
{
    if (host->wait == PARKED_IN_NOTIFICATION)
        host->process->lane->parked_notifications--;
    host->wait = NOT_IN_CALL;
}

void host_park(struct host_thread *host, bool keep_notification)
{
    struct lane *lane = host->process->lane;
    if (host->wait != IN_NOTIFICATION)
        return;
    if (keep_notification || lane->parked_notifications < PARKED_NOTIFICATIONS_MAX) {
        host->wait = PARKED_IN_NOTIFICATION;
        lane->parked_notifications++;
    } else {
        host->wait = PARKED_ON_FUTEX;
        lane_answer(lane, host->notification, CARRIER_WAIT);
    }
}

void host_summon(struct host_thread *host)
{
    if (host->wait == NOT_IN_CALL) {
        host_alert(host);
    } else if (host->wait == PARKED_IN_NOTIFICATION) {
        lane_answer(host->process->lane, host->notification, 0);
    } else if (host->wait == PARKED_ON_FUTEX) {
        STORE_SHARED(host->mailbox->done, LOAD_SHARED(host->mailbox->done) - 1);
        loop_wake_futex(&host->mailbox->done);
    }
}

/* That takes a notification. A thread that is polling is about to make one. */
static void send_fds(struct host_thread *host)
{
    if (host->wait == PARKED_ON_FUTEX)
        host_summon(host);
    else if (host->wait != POLLING && !fd_cache_send(host, host->notification))
        lane_answer(host->process->lane, host->notification, -EINTR);
}

void host_reply(struct host_thread *host, long result)
{
    struct mailbox *mailbox = host->mailbox;
    guest_close_windows(&host->memory);
    if (host->memory.wants_large_bounce && !host->memory.large_bounce)
        mailbox->large_bounce = host->memory.large_bounce = arena_alloc(LARGE_BOUNCE_BYTES);
    host->quiet_since = 0;
    mailbox->result = result;
    mailbox->order_count = host->order_count;
    host->order_count = 0;
    host->reply_held = true;
    host_send_reply(host);
}

void host_send_reply(struct host_thread *host)
{
    struct mailbox *mailbox = host->mailbox;
    if (!host->reply_held)
        return;
    if (host->transfer) {
        send_fds(host);
        return;
    }
    host->reply_held = false;
    STORE_SHARED(mailbox->done, host->sequence);

    /* A blank's call is its hello, and it learns of its mailbox from the answer. */
    if (host->wait == PARKED_ON_FUTEX)
        loop_wake_futex(&mailbox->done);
    else if (host->wait != POLLING)
        lane_answer(host->process->lane, host->notification, (long)mailbox);
    host_unpark(host);
}
