#include "helpers/net/datagrams.h"

#include <errno.h>
#include <sys/epoll.h>

#include <linux/errqueue.h>

#include "abi/net/senders.h"
#include "base/host/descriptor.h"
#include "helpers/net/budget.h"
#include "helpers/net/dial.h"

#define FLUSH_MAX 4096 /* a sentry that has been broken into may go on sending */

struct udp_relay {
    struct list link;
    int port_family;             /* 0 if its socket is its own, and connected to one destination */
    void (*closed)(uint64_t id); /* of a host port */
    uint64_t id;
    bool is_published;
    struct senders senders; /* if so, each with the host's address that it sent to */
    struct dial dial;
    struct watch host, pair; /* datagrams wait in the pair until the dial is done */
};

static struct list udp_relays;
static struct net_datagram datagram;

static bool within_rate(size_t len)
{
    if (!rate_allowance())
        return false;
    rate_spend(len);
    return true;
}

static void tell_sentry(struct udp_relay *relay, int error, size_t len)
{
    datagram.error = error;
    send(relay->pair.fd, &datagram, DATAGRAM_HEADER + len, MSG_NOSIGNAL);
}

/* Passes on a datagram, an error, or a report from a host port's error queue. */
static void on_host_ready(struct watch *watch, unsigned events)
{
    struct udp_relay *relay = container_of(watch, struct udp_relay, host);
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

    if (len < 0)
        len = recvmsg(watch->fd, &message, 0);
    if (len < 0 && errno != EAGAIN && !relay->port_family)
        tell_sentry(relay, errno, 0);
    if (len < 0 || !within_rate(len))
        return;
    /* What a name led to is not the sentry's to know. */
    struct endpoint peer = relay->port_family ? endpoint_from_sockaddr(&from, relay->port_family)
                                              : (struct endpoint){0};
    datagram.peer.ip = peer.ip;
    datagram.peer.port = peer.port;
    tell_sentry(relay, (int)control.report.ee_errno, len);
}

/* A message on a published port. It names the host's address, since an answer must come from that.
 */
struct addressed {
    struct msghdr message;
    struct iovec bytes;
    union inet_sockaddr peer;
    _Alignas(struct cmsghdr) char header[CMSG_LEN(0)];
    union {
        struct in_pktinfo v4;
        struct in6_pktinfo v6;
    };
};

static void addressed_init(struct addressed *made, int family, size_t len)
{
    bool v4 = family == AF_INET;
    size_t info_len = v4 ? sizeof made->v4 : sizeof made->v6;

    *made = (struct addressed){.message = {&made->peer, sizeof made->peer, &made->bytes, 1,
                                           made->header, CMSG_LEN(info_len), 0},
                               .bytes = {datagram.bytes, len}};
    *(struct cmsghdr *)made->message.msg_control = (struct cmsghdr){
        CMSG_LEN(info_len), v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_PKTINFO : IPV6_PKTINFO};
}

static void on_published_ready(struct watch *watch, unsigned events)
{
    struct udp_relay *relay = container_of(watch, struct udp_relay, host);
    int family = relay->port_family;
    struct addressed got;

    addressed_init(&got, family, sizeof datagram.bytes);

    ssize_t len = recvmsg(watch->fd, &got.message, 0);
    struct endpoint peer = endpoint_from_sockaddr(&got.peer, family);
    struct in6_addr own =
        family == AF_INET ? ip_from_v4(ntohl(got.v4.ipi_spec_dst.s_addr)) : got.v6.ipi6_addr;

    if (len < 0 || !within_rate(len) || !senders_add(&relay->senders, peer, own))
        return;
    datagram.peer.ip = peer.ip;
    datagram.peer.port = peer.port;
    tell_sentry(relay, 0, len);
}

/* One for a stranger is dropped: the sentry sends none unless it has been broken into. */
static void answer_sender(struct udp_relay *relay, size_t len)
{
    const struct in6_addr *own = senders_find(&relay->senders, datagram.peer);
    struct addressed answer;

    if (!own)
        return;
    addressed_init(&answer, relay->port_family, len);
    endpoint_to_sockaddr(datagram.peer, relay->port_family, &answer.peer);
    if (relay->port_family == AF_INET)
        answer.v4.ipi_spec_dst.s_addr = htonl(ip_to_v4(*own));
    else
        answer.v6.ipi6_addr = *own;
    sendmsg(relay->host.fd, &answer.message, 0);
}

static bool send_out(struct udp_relay *relay, size_t len)
{
    union inet_sockaddr to;

    if (relay->is_published) {
        answer_sender(relay, len);
        return true;
    }
    if (!relay->port_family)
        return send(relay->host.fd, datagram.bytes, len, 0) >= 0 || errno == EAGAIN;

    /* The first try may only collect the error of an earlier datagram. */
    socklen_t to_len = endpoint_to_sockaddr(datagram.peer, relay->port_family, &to);
    for (int tries = 2; tries--;)
        if (sendto(relay->host.fd, datagram.bytes, len, 0, &to.any, to_len) >= 0 ||
            errno == EAGAIN || errno == ENOBUFS)
            return true;
    return false;
}

/* As recv returns. A reset only says that the sentry left datagrams unread. */
static long forward(struct udp_relay *relay)
{
    ssize_t got = recv(relay->pair.fd, &datagram, sizeof datagram, 0);
    ssize_t len = got - (ssize_t)DATAGRAM_HEADER;

    if (len >= 0 && within_rate(len) && !send_out(relay, len))
        tell_sentry(relay, errno, len);
    return got < 0 && errno == ECONNRESET ? 1 : got;
}

static void flush(struct udp_relay *relay)
{
    for (int left = FLUSH_MAX; relay->host.fd >= 0 && left && forward(relay) > 0; left--)
        continue;
}

void udp_relays_flush(void)
{
    list_for_each(relay, &udp_relays, struct udp_relay, link)
        flush(relay);
}

void udp_relay_stop(struct udp_relay *relay)
{
    flush(relay);
    watch_stop(&relay->host);
    watch_stop(&relay->pair);
    close(relay->pair.fd);
    if (!relay->port_family) {
        fd_close_at(&relay->host.fd);
        slot_give_back();
    }
    list_remove(&relay->link);
    free(relay);
}

static void on_pair_ready(struct watch *watch, unsigned events)
{
    struct udp_relay *relay = container_of(watch, struct udp_relay, pair);

    if (forward(relay) != 0)
        return;
    if (relay->closed)
        relay->closed(relay->id);
    else if (relay->is_published)
        watch_stop(watch);
    else
        udp_relay_stop(relay);
}

static struct udp_relay *udp_relay_new(int *sentry_end)
{
    struct udp_relay *relay = calloc(1, sizeof *relay);
    int ends[2];

    if (!relay || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends)) {
        free(relay);
        return NULL;
    }
    relay->host = (struct watch){.fd = -1, .ready = on_host_ready};
    relay->pair = (struct watch){.fd = ends[0], .ready = on_pair_ready};
    list_append(&udp_relays, &relay->link);
    *sentry_end = ends[1];
    return relay;
}

static int start(struct udp_relay *relay, int fd)
{
    relay->host.fd = fd;
    return watch_set(&relay->host, EPOLLIN) ?: watch_set(&relay->pair, EPOLLIN);
}

static void on_dialled(struct dial *dial, int result)
{
    struct udp_relay *relay = container_of(dial, struct udp_relay, dial);
    int error = result < 0 ? result : start(relay, result);

    if (error) {
        tell_sentry(relay, -error, 0);
        udp_relay_stop(relay);
    }
}

int udp_relay_dial(const struct attempt *attempt)
{
    int sentry_end;

    if (!slot_take())
        return -ENOBUFS;
    struct udp_relay *relay = udp_relay_new(&sentry_end);
    if (!relay) {
        slot_give_back();
        return -ENOBUFS;
    }
    relay->dial = (struct dial){*attempt, .done = on_dialled};
    dial_start(&relay->dial);
    return sentry_end;
}

struct udp_relay *udp_relay_port(int fd, int family, void (*closed)(uint64_t id), uint64_t id,
                                 int *sentry_end)
{
    struct udp_relay *relay = udp_relay_new(sentry_end);

    if (!relay)
        return NULL;
    relay->port_family = family;
    relay->closed = closed;
    relay->id = id;
    setsockopt(fd, IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_RECVERR, &(int){1}, sizeof(int));
    if (start(relay, fd) == 0)
        return relay;
    udp_relay_stop(relay);
    close(*sentry_end);
    *sentry_end = -1;
    return NULL;
}

int udp_relay_publish(int fd, int family)
{
    bool v4 = family == AF_INET;
    int sentry_end;
    struct udp_relay *relay = udp_relay_new(&sentry_end);

    if (!relay)
        return -ENOBUFS;
    relay->port_family = family;
    relay->is_published = true;
    relay->host.ready = on_published_ready;
    setsockopt(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_PKTINFO : IPV6_RECVPKTINFO, &(int){1},
               sizeof(int));
    return start(relay, fd) ?: sentry_end;
}
