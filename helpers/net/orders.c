#include "helpers/net/orders.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "abi/warden/channel.h"
#include "base/loop.h"
#include "helpers/net/budget.h"
#include "helpers/net/check.h"
#include "helpers/net/connection.h"
#include "helpers/net/datagrams.h"
#include "helpers/net/handover.h"
#include "helpers/net/ports.h"
#include "helpers/net/proxy/bridge.h"
#include "helpers/net/proxy/route.h"
#include "helpers/net/records.h"
#include "helpers/net/relay.h"
#include "helpers/net/warden.h"

static bool may_bind;

/* Returns -errno, or what to reply: 0, or a host port's number. May set `*fd` to go with it. */
static int serve_request(const struct net_request *request, size_t more, int *fd)
{
    struct attempt attempt;

    switch (request->operation) {
    case NET_OPENING:
        return connection_opening(request->id, request + 1, more, request->last, fd);
    case NET_CLOSE:
        connection_close(request->id);
        return 0;
    case NET_BIND:
        return may_bind ? port_open(request, fd) : -EINVAL;
    case NET_LISTEN:
        return port_listen(request->id);
    case NET_RECORDS:
        return attempt_from_request(request, &attempt)
                   ?: records_start(&attempt, request->flags, fd);
    case NET_UNBIND:
        port_close(request->id);
        return 0;
    default:
        break;
    }

    int error = attempt_from_request(request, &attempt) ?: check_admit(&attempt);
    if (error || attempt.kind == ATTEMPT_LOOKUP)
        return error;
    if (attempt.kind == ATTEMPT_TCP)
        return connection_start(request->id, &attempt);
    *fd = udp_relay_dial(&attempt);
    return MIN(*fd, 0);
}

static int obey(const struct message_header *order, const void *payload, size_t len, int *fd)
{
    int given = *fd;

    *fd = -1;
    switch (order->type) {
    case ORDER_SETUP:
        return check_setup(given);
    case ORDER_PROXY:
        return route_setup(given);
    case ORDER_PUBLISH:
        return port_publish(given, order->id);
    case ORDER_REQUEST:
        return serve_request(payload, len - sizeof(struct net_request), fd);
    case ORDER_ANSWER:
        connection_answered(payload, order->status);
        return 0;
    default:
        udp_relays_flush();
        handover_finish();
        relays_flush();
        bridges_flush();
        return 0;
    }
}

static void on_order(struct watch *watch, unsigned events)
{
    static _Alignas(max_align_t) char payload[MESSAGE_PAYLOAD_MAX];
    struct message_header order;
    int fd;
    long len = channel_receive(watch->fd, &order, payload, sizeof payload, &fd, 0);

    if (len < 0)
        _exit(1);
    int result = obey(&order, payload, len, &fd);
    warden_reply(MIN(result, 0), &(uint16_t){result}, result > 0 ? sizeof(uint16_t) : 0, fd);
}

int orders_start(int channel, bool shared)
{
    static struct watch orders = {.ready = on_order};
    struct rlimit descriptors;

    if (getrlimit(RLIMIT_NOFILE, &descriptors))
        return -errno;
    slots_set(descriptors.rlim_cur);
    may_bind = shared;
    orders.fd = channel;
    return watch_set(&orders, EPOLLIN);
}
