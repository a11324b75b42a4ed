#include "helpers/net/datagrams.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/list.h"
#include "helpers/net/budget.h"
#include "helpers/net/dial.h"

struct udp_relay {
    struct list link;
    struct dial dial;
    struct watch host, pair; /* datagrams wait in the pair until the dial is done */
};

static struct list udp_relays;
static uint8_t buffer[FLOW_MESSAGE_MAX];

static void udp_relay_free(struct udp_relay *relay)
{
    watch_stop(&relay->pair);
    close(relay->pair.fd);
    if (relay->host.fd >= 0) {
        watch_stop(&relay->host);
        close(relay->host.fd);
    }
    list_remove(&relay->link);
    slot_give_back();
    free(relay);
}

/* Datagrams over the rate are dropped. */
static bool within_rate(size_t len)
{
    if (!rate_allowance())
        return false;
    rate_spend(len);
    return true;
}

/* `result` is the length of the datagram in the buffer, or -errno. */
static void tell_sentry(struct udp_relay *relay, long result)
{
    buffer[0] = result < 0 ? -result : 0;
    send(relay->pair.fd, buffer, 1 + MAX(result, 0), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_host_ready(struct watch *watch, unsigned events)
{
    ssize_t len = recv(watch->fd, buffer + 1, sizeof buffer - 1, MSG_DONTWAIT);

    if (len < 0 ? errno != EAGAIN : within_rate(len))
        tell_sentry(container_of(watch, struct udp_relay, host), len < 0 ? -errno : len);
}

/* 1 after a datagram, 0 once the sentry has closed its end, or -errno. */
static int forward(struct udp_relay *relay)
{
    ssize_t len = recv(relay->pair.fd, buffer, sizeof buffer, MSG_DONTWAIT);

    if (len <= 0)
        return len < 0 ? -errno : 0;
    if (within_rate(len - 1) && send(relay->host.fd, buffer + 1, len - 1, MSG_DONTWAIT) < 0 &&
        errno != EAGAIN)
        tell_sentry(relay, -errno);
    return 1;
}

static void on_pair_ready(struct watch *watch, unsigned events)
{
    struct udp_relay *relay = container_of(watch, struct udp_relay, pair);
    int result = forward(relay);

    /* A reset only says that the sentry left answers unread. Its datagrams are still queued. */
    if (result <= 0 && result != -EAGAIN && result != -ECONNRESET)
        udp_relay_free(relay);
}

static void on_dialled(struct dial *dial, int result)
{
    struct udp_relay *relay = container_of(dial, struct udp_relay, dial);

    relay->host.fd = result;
    if (result >= 0)
        result = watch_set(&relay->host, EPOLLIN) ?: watch_set(&relay->pair, EPOLLIN);
    if (result < 0) {
        tell_sentry(relay, result);
        udp_relay_free(relay);
    }
}

int datagrams_start(const struct attempt *attempt)
{
    int ends[2];

    if (!slot_take())
        return -ENOBUFS;
    struct udp_relay *relay = calloc(1, sizeof *relay);
    if (!relay || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        free(relay);
        slot_give_back();
        return -ENOBUFS;
    }

    relay->host = (struct watch){.fd = -1, .ready = on_host_ready};
    relay->pair = (struct watch){.fd = ends[0], .ready = on_pair_ready};
    relay->dial.attempt = *attempt;
    relay->dial.done = on_dialled;
    list_append(&udp_relays, &relay->link);
    dial_start(&relay->dial);
    return ends[1];
}

void datagrams_flush(void)
{
    list_for_each(relay, &udp_relays, struct udp_relay, link)
        for (int result = 1; relay->host.fd >= 0 && (result > 0 || result == -ECONNRESET);)
            result = forward(relay);
}
