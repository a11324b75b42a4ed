#include "helpers/net/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "base/host/descriptor.h"
#include "helpers/net/check.h"

#define PATIENCE (3 * SECOND) /* with one address, while there are others to try */

void tune_stream(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

static int connect_to(int fd, struct endpoint to)
{
    union inet_sockaddr address;
    socklen_t len = endpoint_to_sockaddr(to, ip_is_v4(to.ip) ? AF_INET : AF_INET6, &address);
    return connect(fd, &address.any, len) < 0 ? -errno : 0;
}

static int take_socket(struct dial *dial)
{
    int fd = dial->watch.fd;

    timer_cancel(&dial->timer);
    watch_stop(&dial->watch);
    dial->watch.fd = -1;
    return fd;
}

static void drop_socket(struct dial *dial)
{
    fd_close_at(&(int){take_socket(dial)});
}

static int begin_connect(struct dial *dial)
{
    struct endpoint to = dial->attempt.to;
    int type = dial->attempt.kind == ATTEMPT_TCP ? SOCK_STREAM : SOCK_DGRAM;

    dial->watch.fd =
        socket(ip_is_v4(to.ip) ? AF_INET : AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->watch.fd < 0)
        return errno == EAFNOSUPPORT ? -ENETUNREACH : -ENOBUFS;
    if (type == SOCK_STREAM)
        tune_stream(dial->watch.fd);
    int error = connect_to(dial->watch.fd, to);
    return error && error != -EINPROGRESS ? error : watch_set(&dial->watch, EPOLLOUT);
}

static void try_next(struct dial *dial)
{
    drop_socket(dial);
    while (dial->next < dial->addresses.count) {
        dial->attempt.to.ip = dial->addresses.ips[dial->next++];
        int error = check_rules(&dial->attempt) ?: check_record(&dial->attempt) ?: begin_connect(dial);
        if (!error && dial->attempt.kind == ATTEMPT_UDP)
            return dial->done(dial, take_socket(dial));
        if (!error)
            return timer_arm(&dial->timer,
                             dial->next < dial->addresses.count ? time_now() + PATIENCE : NEVER);
        dial->error = dial->error ?: error;
        drop_socket(dial);
    }
    dial->done(dial, dial->error ?: -EHOSTUNREACH);
}

static void on_timer(struct timer *timer)
{
    try_next(container_of(timer, struct dial, timer));
}

/*
 * The second connect fetches the outcome, and matters to the wall: until it has succeeded, Linux
 * would let the socket connect elsewhere after a reset, which sendmsg can ask for.
 */
static void on_connected(struct watch *watch, unsigned events)
{
    struct dial *dial = container_of(watch, struct dial, watch);
    int error = connect_to(watch->fd, dial->attempt.to);

    if (!error) {
        dial->done(dial, take_socket(dial));
    } else if (error != -EALREADY) {
        dial->error = error;
        try_next(dial);
    }
}

/* Keeps the addresses that the rules allow. If there are none, one stays to be refused aloud. */
static void on_resolved(void *context, const struct addresses *found)
{
    struct dial *dial = context;

    dial->lookup = NULL;
    dial->attempt.resolved = true;
    for (size_t i = 0; i < found->count; i++) {
        dial->attempt.to.ip = found->ips[i];
        if (policy_judge(&rules, &dial->attempt).kind == VERDICT_ALLOWED)
            dial->addresses.ips[dial->addresses.count++] = found->ips[i];
    }
    if (found->count && !dial->addresses.count)
        dial->addresses.ips[dial->addresses.count++] = found->ips[0];
    if (dial->attempt.kind == ATTEMPT_UDP) /* at once, since the guest may send and exit */
        try_next(dial);
    else
        timer_arm(&dial->timer, 0);
}

void dial_start(struct dial *dial)
{
    struct addresses known = {0};

    dial->watch = (struct watch){.fd = -1, .ready = on_connected};
    dial->timer.fire = on_timer;
    if (dial->attempt.resolved)
        known.ips[known.count++] = dial->attempt.to.ip;
    for (size_t i = 0; i < rules.pin_count && known.count < ADDRESSES_MAX; i++)
        if (strcmp(rules.pins[i].name, dial->attempt.name) == 0)
            known.ips[known.count++] = rules.pins[i].ip;

    if (!known.count)
        dial->lookup = lookup_start(dial->attempt.name, on_resolved, dial);
    if (!dial->lookup)
        on_resolved(dial, &known);
}

void dial_cancel(struct dial *dial)
{
    if (dial->lookup)
        lookup_cancel(TAKE(dial->lookup));
    drop_socket(dial);
}
