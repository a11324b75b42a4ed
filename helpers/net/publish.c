#include "helpers/net/publish.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/host/message.h"
#include "helpers/net/dial.h"
#include "helpers/net/relay.h"
#include "helpers/net/rule.h"
#include "warden/services/link.h"

#define RETRY_DELAY (100 * MILLISECOND) /* after running out of descriptors */

struct endpoint socket_own_end(int fd)
{
    union inet_sockaddr own = {0};

    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    return endpoint_from_sockaddr(&own, own.any.sa_family);
}

static void listen_again(struct timer *timer)
{
    if (watch_set(&container_of(timer, struct listener, retry)->watch, EPOLLIN))
        timer_arm(timer, time_now() + RETRY_DELAY);
}

static void on_client(struct watch *watch, unsigned events)
{
    static uint64_t id = 1;
    struct listener *listener = container_of(watch, struct listener, watch);
    union inet_sockaddr from = {0};
    socklen_t len = sizeof from;

    int fd = accept4(watch->fd, &from.any, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED) {
            watch_stop(watch);
            timer_arm(&listener->retry, time_now() + RETRY_DELAY);
        }
        return;
    }
    struct endpoint own = socket_own_end(fd);
    tune_stream(fd);
    fd = relay_for_sentry(fd, id += 2);
    if (fd < 0)
        return;

    struct net_event event = {.kind = NET_INCOMING, .guest_port = listener->guest_port};
    struct endpoint client = endpoint_from_sockaddr(&from, from.any.sa_family);
    event.from.ip = client.ip;
    event.from.port = client.port;
    if (!listener->guest_port) {
        event.to.ip = own.ip;
        event.to.port = own.port;
    }
    link_event(EVENT_NET, id, 0, &event, sizeof event, fd);
    close(fd);
}

int port_listener_start(struct listener *listener)
{
    if (listen(listener->watch.fd, SOMAXCONN))
        return -errno;
    listener->watch.ready = on_client;
    listener->retry.fire = listen_again;
    return watch_set(&listener->watch, EPOLLIN);
}

void listener_close(struct listener *listener)
{
    timer_cancel(&listener->retry);
    watch_stop(&listener->watch);
    close(listener->watch.fd);
}

static int set_flag(int fd, int level, int name, bool value)
{
    return setsockopt(fd, level, name, &(int){value}, sizeof(int));
}

int socket_bound_to(struct endpoint at, uint32_t flags)
{
    int family = flags & TWIN_IPV6 ? AF_INET6 : AF_INET;
    int type = flags & TWIN_UDP ? SOCK_DGRAM : SOCK_STREAM;
    union inet_sockaddr address;
    socklen_t len = endpoint_to_sockaddr(at, family, &address);

    int fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if ((family == AF_INET6 && set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, flags & TWIN_IPV6_ONLY)) ||
        set_flag(fd, SOL_SOCKET, SO_REUSEADDR, flags & TWIN_REUSE_ADDRESS) ||
        set_flag(fd, SOL_SOCKET, SO_REUSEPORT, flags & TWIN_REUSE_PORT) ||
        bind(fd, &address.any, len)) {
        int error = -errno;
        close(fd);
        return error;
    }
    return fd;
}

/* The listener lasts for the run. */
static int listen_on(struct endpoint at, uint16_t guest_port)
{
    int fd = socket_bound_to(at, TWIN_REUSE_ADDRESS |
                                     (ip_is_v4(at.ip) ? 0 : TWIN_IPV6 | TWIN_IPV6_ONLY));
    if (fd < 0)
        return fd;
    struct listener *listener = calloc(1, sizeof *listener);
    if (!listener)
        return -ENOMEM;
    *listener = (struct listener){.watch.fd = fd, .guest_port = guest_port};
    return port_listener_start(listener);
}

static bool parse(const char *spec, size_t len, struct in6_addr *ip, struct port_range *host,
                  struct port_range *guest)
{
    const char *second = memrchr(spec, ':', len);
    if (!second)
        return false;
    const char *first = memrchr(spec, ':', second - spec);
    const char *host_text = first ? first + 1 : spec;

    *ip = ip_from_v4(INADDR_LOOPBACK);
    return (!first || ip_parse(spec, first - spec, ip)) &&
           ports_parse(host_text, second - host_text, host) &&
           ports_parse(second + 1, spec + len - second - 1, guest) &&
           host->last - host->first == guest->last - guest->first;
}

int publish_port(const char *spec)
{
    size_t len = strcspn(spec, "/");
    struct port_range host, guest;
    struct in6_addr ip;

    if (spec[len] && strcmp(spec + len, "/tcp") != 0)
        return complain(-EINVAL, "-p '%s': only TCP ports can be published", spec);
    if (!parse(spec, len, &ip, &host, &guest))
        return complain(-EINVAL, "-p '%s': expected [ADDRESS:]HOST:GUEST, as in 8080:8000", spec);

    for (int i = 0; i <= host.last - host.first; i++) {
        int error = listen_on((struct endpoint){ip, host.first + i}, guest.first + i);
        if (error)
            return complain_errno(error, "-p '%s': cannot listen on port %d", spec, host.first + i);
    }
    return 0;
}
