#include "helpers/net/proxy/bridge.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/host/descriptor.h"
#include "base/loop.h"

#define BRIDGES_MAX    4096
#define CHUNK_BYTES    (16 * KIB) /* a TLS record */
#define TURN_STEPS     32         /* then the others get theirs */
#define FLUSH_PATIENCE (5 * SECOND)
#define FLUSH_PAUSE    (10 * MILLISECOND)

/* One direction. It reads no more until all that it holds has been sent. */
struct flow {
    struct text held;
    size_t sent;
    bool ending, ended; /* its source has; and its destination has been told */
};

struct bridge {
    struct list link;
    struct watch proxy, pair;
    SSL *ssl;
    struct rewriter *rewriter;
    struct flow out, in; /* as the guest sees it */
    bool deserted;       /* nobody reads the pair any more */
    struct timer next_turn;
};

static struct list bridges;
static size_t bridge_count;

/* The count, 0 at the end, or -errno. */
static long transfer(int fd, SSL *ssl, char *bytes, size_t len, bool writing)
{
    if (!ssl) {
        long count = writing ? send(fd, bytes, len, MSG_NOSIGNAL) : recv(fd, bytes, len, 0);
        return count < 0 ? -errno : count;
    }
    ERR_clear_error();
    int count = writing ? SSL_write(ssl, bytes, (int)len) : SSL_read(ssl, bytes, (int)len);
    int error = SSL_get_error(ssl, count);

    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    return count > 0 ? count : -ECONNRESET;
}

static bool take_in(struct bridge *bridge, struct flow *flow)
{
    static char bytes[CHUNK_BYTES];
    struct rewriter *rewriter = bridge->rewriter;
    bool outward = flow == &bridge->out;
    long count = outward ? transfer(bridge->pair.fd, NULL, bytes, sizeof bytes, false)
                         : transfer(bridge->proxy.fd, bridge->ssl, bytes, sizeof bytes, false);

    if (count == -EAGAIN)
        return false;
    flow->held.len = flow->sent = 0;
    flow->ending = count <= 0;
    count = MAX(count, 0);
    if (!rewriter)
        text_append(&flow->held, bytes, count);
    else if (!outward)
        flow->ending |= !rewriter->response(rewriter, bytes, count, &flow->held);
    else if (!rewriter->request(rewriter, bytes, count, &flow->held))
        bridge->out.ended = bridge->in.ended = true;
    if (flow->held.failed)
        bridge->out.ended = bridge->in.ended = true;
    return true;
}

static bool pass_on(struct bridge *bridge, struct flow *flow)
{
    char *bytes = flow->held.data + flow->sent;
    size_t len = flow->held.len - flow->sent;
    long count = flow == &bridge->out ? transfer(bridge->proxy.fd, bridge->ssl, bytes, len, true)
                                      : transfer(bridge->pair.fd, NULL, bytes, len, true);

    if (count >= 0)
        flow->sent += count;
    else if (count != -EAGAIN)
        flow->ended = true;
    if (flow->ended && flow == &bridge->out)
        shutdown(bridge->pair.fd, SHUT_RD);
    return count != -EAGAIN;
}

/* A proxy takes a request that is followed by the end of the stream for one that was given up. */
static bool pass_end(struct bridge *bridge, struct flow *flow)
{
    if (flow == &bridge->in) {
        shutdown(bridge->pair.fd, SHUT_WR);
        bridge->out.ended |= bridge->rewriter != NULL;
    } else if (bridge->ssl) {
        ERR_clear_error();
        if (SSL_shutdown(bridge->ssl) < 0 && SSL_want_write(bridge->ssl))
            return false;
    }
    return flow->ended = true;
}

/* Returns whether it got anywhere. */
static bool step(struct bridge *bridge, struct flow *flow)
{
    if (flow->ended)
        return false;
    if (flow->sent < flow->held.len)
        return pass_on(bridge, flow);
    return flow->ending ? pass_end(bridge, flow) : take_in(bridge, flow);
}

static void release_proxy(int fd, SSL *ssl, struct rewriter *rewriter)
{
    SSL_free(ssl);
    if (rewriter)
        rewriter->release(rewriter);
    close(fd);
}

void bridge_stop(struct bridge *bridge)
{
    timer_cancel(&bridge->next_turn);
    watch_stop(&bridge->proxy);
    watch_stop(&bridge->pair);
    release_proxy(bridge->proxy.fd, bridge->ssl, bridge->rewriter);
    fd_close_at(&bridge->pair.fd);
    text_release(&bridge->out.held);
    text_release(&bridge->in.held);
    list_remove(&bridge->link);
    bridge_count--;
    free(bridge);
}

static void take_turn(struct bridge *bridge)
{
    bool moved = true;

    for (int left = TURN_STEPS; moved && left; left--) {
        moved = step(bridge, &bridge->out);
        moved |= step(bridge, &bridge->in);
    }
    if (bridge->out.ended && (bridge->in.ended || bridge->deserted))
        bridge_stop(bridge);
    else if (moved)
        timer_arm(&bridge->next_turn, time_now());
}

static void on_next_turn(struct timer *timer)
{
    take_turn(container_of(timer, struct bridge, next_turn));
}

static void on_proxy_ready(struct watch *watch, unsigned events)
{
    take_turn(container_of(watch, struct bridge, proxy));
}

static void on_pair_ready(struct watch *watch, unsigned events)
{
    struct bridge *bridge = container_of(watch, struct bridge, pair);

    bridge->deserted |= (events & EPOLLHUP) != 0;
    take_turn(bridge);
}

int bridge_start(int fd, SSL *ssl, struct rewriter *rewriter)
{
    const unsigned events = EPOLLIN | EPOLLOUT | EPOLLET;
    struct bridge *bridge = malloc(sizeof *bridge);
    int ends[2] = {-1, -1};

    if (!bridge) {
        release_proxy(fd, ssl, rewriter);
        return -ENOBUFS;
    }

    bool paired = ++bridge_count <= BRIDGES_MAX &&
                  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0;
    *bridge = (struct bridge){.proxy = {.fd = fd, .ready = on_proxy_ready},
                              .pair = {.fd = ends[0], .ready = on_pair_ready},
                              .ssl = ssl,
                              .rewriter = rewriter,
                              .next_turn.fire = on_next_turn};
    list_append(&bridges, &bridge->link);
    if (rewriter)
        rewriter->bridge = bridge;
    if (paired && !watch_set(&bridge->proxy, events) && !watch_set(&bridge->pair, events))
        return ends[1];
    bridge_stop(bridge);
    fd_close_at(&ends[1]);
    return -ENOBUFS;
}

void bridges_flush(void)
{
    const struct timespec pause = nanos_to_timespec(FLUSH_PAUSE);
    nanos deadline = time_now() + FLUSH_PATIENCE;

    for (bool again = true; again && time_now() < deadline;) {
        bool moved = false, stalled = false;

        list_for_each(bridge, &bridges, struct bridge, link) {
            moved |= step(bridge, &bridge->out);
            stalled |= !bridge->out.ended && bridge->out.sent < bridge->out.held.len;
        }
        if (moved)
            deadline = time_now() + FLUSH_PATIENCE;
        else if (stalled)
            nanosleep(&pause, NULL);
        again = moved || stalled;
    }
}
