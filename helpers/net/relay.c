#include "helpers/net/relay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/loop.h"
#include "helpers/net/budget.h"
#include "helpers/net/check.h"
#include "helpers/net/opening.h"
#include "helpers/net/warden.h"

#define CHUNK_BYTES    (64 * KIB)
#define PAIR_BUFFER    (32 * KIB) /* what the guest may write ahead of the rate; Linux doubles it */
#define FLUSH_PATIENCE (5 * SECOND) /* with peers that have stopped reading */
#define FLUSH_PAUSE    (10 * MILLISECOND)

struct relay {
    struct list link;    /* on `lasting`, if it frees itself */
    struct list pending; /* on `runnable` */
    uint64_t id;
    struct watch host, pair;
    bool sending, receiving; /* as the guest sees it */
    bool awaits_greeting;    /* it is guarded, and the server has said nothing yet */
    bool sentry_gone;
    bool sent_last; /* the directions take turns */
    int error;
};

static void run(struct timer *timer);

static struct list lasting, runnable;
static struct timer next_run = {.fire = run};

/* The count, 0 at the end of `from`, or -errno. `*blame` is the descriptor that failed. */
static long move(int from, int to, int *blame)
{
    static char buffer[CHUNK_BYTES];
    size_t allowance = MAX(rate_allowance(), 1);

    *blame = from;
    ssize_t len = recv(from, buffer, MIN(allowance, sizeof buffer), MSG_PEEK | MSG_DONTWAIT);
    if (len > 0) {
        *blame = to;
        len = send(to, buffer, len, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    if (len <= 0)
        return len < 0 ? -errno : 0;
    rate_spend(len);
    return recv(from, buffer, len, MSG_DONTWAIT);
}

static bool pump_out(struct relay *relay)
{
    int blame;
    long result = relay->sending ? move(relay->pair.fd, relay->host.fd, &blame) : -EAGAIN;
    if (result > 0 || result == -EAGAIN)
        return result > 0;

    relay->sending = false;
    if (blame == relay->host.fd) {
        relay->error = (int)result;
        shutdown(relay->pair.fd, SHUT_RD);
    } else {
        shutdown(relay->host.fd, SHUT_WR);
    }
    return true;
}

static bool withholds_greeting(struct relay *relay)
{
    char start[HTTP2_GREETING_BYTES];
    ssize_t len = recv(relay->host.fd, start, sizeof start, MSG_PEEK | MSG_DONTWAIT);

    if (len < 0 && errno != EAGAIN)
        relay->error = -errno;
    relay->awaits_greeting = len < 0 ? errno == EAGAIN : opening_greets_in_http2(start, len);
    return relay->awaits_greeting;
}

/* The end of the pair's stream would pass for a clean end, so a failure goes by an event. */
static bool pump_in(struct relay *relay)
{
    if (relay->awaits_greeting && withholds_greeting(relay))
        return false;

    int blame;
    long result = relay->receiving ? move(relay->host.fd, relay->pair.fd, &blame) : -EAGAIN;
    if (result > 0 || result == -EAGAIN)
        return result > 0;

    relay->receiving = false;
    int error = result && blame == relay->host.fd ? (int)result : relay->error;
    if (error)
        warden_event(relay->id, error, &(struct net_event){.kind = NET_BROKEN}, -1);
    else
        shutdown(relay->pair.fd, SHUT_WR);
    return true;
}

void relay_stop(struct relay *relay)
{
    watch_stop(&relay->host);
    watch_stop(&relay->pair);
    close(relay->pair.fd);
    list_remove(&relay->pending);
    if (list_linked(&relay->link)) {
        list_remove(&relay->link);
        close(relay->host.fd);
        slot_give_back();
    }
    free(relay);
}

static void schedule(struct relay *relay)
{
    if (!list_linked(&relay->pending))
        list_append(&runnable, &relay->pending);
    if (!next_run.armed)
        timer_arm(&next_run, MAX(rate_next_refill(), time_now()));
}

/* One turn for each relay that may have work, so that none starves the others. */
static void run(struct timer *timer)
{
    const struct relay *last = list_last(&runnable, struct relay, pending);

    for (bool more = last; more && rate_allowance();) {
        struct relay *relay = list_first(&runnable, struct relay, pending);
        more = relay != last;
        list_remove(&relay->pending);
        relay->sent_last = !relay->sent_last;
        bool moved = relay->sent_last ? pump_out(relay) || pump_in(relay)
                                      : pump_in(relay) || pump_out(relay);
        if (list_linked(&relay->link) && relay->sentry_gone && !relay->sending)
            relay_stop(relay);
        else if (moved)
            list_append(&runnable, &relay->pending);
    }
    if (!list_empty(&runnable))
        schedule(list_first(&runnable, struct relay, pending));
}

static void on_host_ready(struct watch *watch, unsigned events)
{
    schedule(container_of(watch, struct relay, host));
}

static void on_pair_ready(struct watch *watch, unsigned events)
{
    struct relay *relay = container_of(watch, struct relay, pair);

    relay->sentry_gone |= (events & EPOLLHUP) != 0;
    schedule(relay);
}

struct relay *relay_incoming(int fd, uint64_t id, int *sentry_end)
{
    const unsigned events = EPOLLIN | EPOLLOUT | EPOLLET;
    struct relay *relay = calloc(1, sizeof *relay);
    int ends[2];

    if (!relay || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        free(relay);
        return NULL;
    }
    for (int i = 0; i < 2; i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){PAIR_BUFFER}, sizeof(int));
    relay->id = id;
    relay->host = (struct watch){.fd = fd, .ready = on_host_ready};
    relay->pair = (struct watch){.fd = ends[0], .ready = on_pair_ready};
    relay->receiving = relay->awaits_greeting = true;
    if (watch_set(&relay->host, events) || watch_set(&relay->pair, events)) {
        relay_stop(relay);
        close(ends[1]);
        return NULL;
    }
    *sentry_end = ends[1];
    return relay;
}

int relay_for_sentry(int fd, uint64_t id)
{
    int sentry_end;

    if (!net_settings.net_rate)
        return fd;
    bool has_slot = slot_take();
    struct relay *relay = has_slot ? relay_incoming(fd, id, &sentry_end) : NULL;
    if (!relay) {
        if (has_slot)
            slot_give_back();
        close(fd);
        return -ENOBUFS;
    }
    relay->sending = true;
    relay->awaits_greeting = false;
    list_append(&lasting, &relay->link);
    return sentry_end;
}

void relays_flush(void)
{
    const struct timespec pause = nanos_to_timespec(FLUSH_PAUSE);
    nanos deadline = time_now() + FLUSH_PATIENCE;

    while (!list_empty(&lasting) && time_now() < deadline) {
        list_for_each(relay, &lasting, struct relay, link) {
            while (rate_allowance() && pump_out(relay))
                deadline = time_now() + FLUSH_PATIENCE;
            if (!relay->sending)
                relay_stop(relay);
        }
        if (!list_empty(&lasting))
            nanosleep(&pause, NULL);
    }
}
