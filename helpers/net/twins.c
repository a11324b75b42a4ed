#include "helpers/net/twins.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <linux/errqueue.h>

#include "base/hash.h"
#include "base/list.h"
#include "helpers/net/budget.h"
#include "helpers/net/publish.h"

struct twin {
    struct hash_node by_id;
    struct list link;
    uint64_t id;
    int family;
    struct listener host; /* for UDP, only its watch is used */
    struct watch pair;    /* for UDP; otherwise its descriptor is -1 */
};

static struct hash_table twins_by_id;
static struct list twins;
static struct twin_datagram datagram;

static struct twin *find(uint64_t id)
{
    hash_for_each_match(twin, &twins_by_id, hash_number(id), struct twin, by_id)
        if (twin->id == id)
            return twin;
    return NULL;
}

/* Passes on a datagram or, if there is one, a report from the error queue. */
static void on_host_ready(struct watch *watch, unsigned events)
{
    struct twin *twin = container_of(watch, struct twin, host.watch);
    union inet_sockaddr from = {0};
    struct {
        _Alignas(struct cmsghdr) char header[CMSG_LEN(0)];
        struct sock_extended_err report;
        union inet_sockaddr offender;
    } control = {0};
    struct msghdr message = {
        .msg_name = &from,
        .msg_namelen = sizeof from,
        .msg_iov = &(struct iovec){datagram.bytes, sizeof datagram.bytes},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    ssize_t len = events & EPOLLERR ? recvmsg(watch->fd, &message, MSG_ERRQUEUE) : -1;

    if (len < 0 && (len = recvmsg(watch->fd, &message, 0)) < 0)
        return;
    struct endpoint peer = endpoint_from_sockaddr(&from, twin->family);
    datagram.peer.ip = peer.ip;
    datagram.peer.port = peer.port;
    datagram.error = (int32_t)control.report.ee_errno;
    send(twin->pair.fd, &datagram, TWIN_HEADER + len, MSG_NOSIGNAL);
}

static void send_out(struct twin *twin, size_t len)
{
    union inet_sockaddr to;
    socklen_t to_len = endpoint_to_sockaddr(datagram.peer, twin->family, &to);

    /* The first try may only collect the error of an earlier datagram. */
    for (int tries = 2; tries--;)
        if (sendto(twin->host.watch.fd, datagram.bytes, len, 0, &to.any, to_len) >= 0 ||
            errno == EAGAIN || errno == ENOBUFS)
            return;
    datagram.error = errno;
    send(twin->pair.fd, &datagram, TWIN_HEADER + len, MSG_NOSIGNAL);
}

/* As recv returns. A reset only says that the sentry left datagrams unread. */
static long forward(struct twin *twin)
{
    ssize_t len = recv(twin->pair.fd, &datagram, sizeof datagram, 0);

    if (len >= (ssize_t)TWIN_HEADER)
        send_out(twin, len - TWIN_HEADER);
    return len < 0 && errno == ECONNRESET ? 1 : len;
}

static void on_pair_ready(struct watch *watch, unsigned events)
{
    if (forward(container_of(watch, struct twin, pair)) == 0)
        watch_stop(watch);
}

/* Bounded, since a sentry that has been broken into may go on sending. */
static void flush(struct twin *twin)
{
    for (int left = 4096; twin->pair.fd >= 0 && left && forward(twin) > 0; left--)
        continue;
}

void twins_flush(void)
{
    list_for_each(twin, &twins, struct twin, link)
        flush(twin);
}

static void twin_free(struct twin *twin)
{
    flush(twin);
    if (twin->pair.fd >= 0) {
        watch_stop(&twin->pair);
        close(twin->pair.fd);
    }
    listener_close(&twin->host);
    hash_remove(&twins_by_id, &twin->by_id);
    list_remove(&twin->link);
    slot_give_back();
    free(twin);
}

/* Returns the sentry's end. */
static int relay_datagrams(struct twin *twin)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        return -ENOBUFS;
    twin->pair = (struct watch){.fd = ends[0], .ready = on_pair_ready};
    twin->host.watch.ready = on_host_ready;
    setsockopt(twin->host.watch.fd, IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int));
    setsockopt(twin->host.watch.fd, IPPROTO_IPV6, IPV6_RECVERR, &(int){1}, sizeof(int));
    if (watch_set(&twin->pair, EPOLLIN) || watch_set(&twin->host.watch, EPOLLIN))
        return close(ends[1]), -ENOBUFS;
    return ends[1];
}

static int twin_new(const struct net_request *asked, struct twin **out)
{
    if (find(asked->id))
        return -EINVAL;
    int fd = socket_bound_to(asked->to, asked->flags);
    if (fd < 0)
        return fd;

    struct twin *twin = calloc(1, sizeof *twin);
    if (!twin || !slot_take()) {
        free(twin);
        close(fd);
        return -ENOBUFS;
    }
    twin->id = asked->id;
    twin->family = asked->flags & TWIN_IPV6 ? AF_INET6 : AF_INET;
    twin->host.watch.fd = fd;
    twin->pair.fd = -1;
    hash_insert(&twins_by_id, &twin->by_id, hash_number(twin->id));
    list_append(&twins, &twin->link);
    *out = twin;
    return 0;
}

static void serve_bind(const struct request *request, const struct net_request *asked)
{
    struct twin *twin = NULL;
    int fd = -1, error = twin_new(asked, &twin);

    if (!error && (asked->flags & TWIN_UDP) && (fd = relay_datagrams(twin)) < 0) {
        error = fd;
        twin_free(twin);
    }
    uint16_t port = error ? 0 : socket_own_end(twin->host.watch.fd).port;
    link_reply(request, error, &port, sizeof port, MAX(fd, -1));
    if (fd >= 0)
        close(fd);
}

void twins_serve(const struct request *request, const struct net_request *asked)
{
    struct twin *twin = find(asked->id);

    if (asked->operation == NET_BIND)
        serve_bind(request, asked);
    else if (asked->operation == NET_LISTEN)
        link_reply(request, twin ? port_listener_start(&twin->host) : -EINVAL, NULL, 0, -1);
    else if (twin)
        twin_free(twin);
}
