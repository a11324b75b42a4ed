#include "netstack-shim/outside/conduit.h"

#include <errno.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/hash.h"
#include "base/heap.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/inet/tcp.h"
#include "netstack-shim/netstack.h"
#include "netstack-shim/outside/outside.h"
#include "vfs/io/arena.h"
#include "vfs/stream/host_io.h"

#define AHEAD_MAX ARENA_BLOCK_MAX /* so that the ring can be lent */

struct conduit {
    struct inet_socket *owner;
    struct hash_node by_id;
    uint64_t id;
    int fd; /* -1 while connecting */
    struct host_stream stream;
    bool guarded;
    size_t ahead; /* how much to take from the host at once, while it keeps having that much */
};

static struct hash_table conduits;

static struct conduit *conduit_new(uint64_t id)
{
    AUTO_FREE struct conduit *conduit = heap_new(struct conduit);
    if (!conduit || !account_charge(ACCOUNT_HOST_FDS, 1))
        return NULL;
    conduit->id = id;
    conduit->fd = -1;
    hash_insert(&conduits, &conduit->by_id, hash_number(id));
    return TAKE(conduit);
}

static struct conduit *conduit_find(uint64_t id)
{
    hash_for_each_match(conduit, &conduits, hash_number(id), struct conduit, by_id)
        if (conduit->id == id)
            return conduit;
    return NULL;
}

/* Takes over `fd`, which may be -1, in place of the descriptor that it had. */
static void set_descriptor(struct conduit *conduit, int fd)
{
    if (conduit->fd >= 0) {
        host_stream_release(&conduit->stream);
        close(conduit->fd);
    }
    conduit->fd = fd;
    if (fd < 0)
        return;

    struct socket *socket = &conduit->owner->socket;
    socket->bytes.capacity = RING_CAPACITY_MAX;
    host_stream_init(&conduit->stream, fd, HOST_SOCKET, &socket->changed);
    wait_wake(&socket->changed, WAIT_ANY);
}

static void conduit_free(struct conduit *conduit)
{
    set_descriptor(conduit, -1);
    hash_remove(&conduits, &conduit->by_id);
    account_refund(ACCOUNT_HOST_FDS, 1);
    heap_free(conduit);
}

/* Moves what is left in a relay that the warden has stopped into the socket's own ring. */
static bool keep_unread(struct conduit *conduit)
{
    struct ring *ring = &conduit->owner->socket.bytes;
    long len = 1;

    while (len > 0 && ring_space(ring))
        len = host_socket_fill(&conduit->stream, ring, MIN(ring_space(ring), 16 * KIB));
    return len <= 0 && len != -ENOMEM;
}

/* Passes client bytes to the warden. Returns how many it took; an error ends the connection. */
static long send_opening(struct conduit *conduit, struct io *from, bool last)
{
    static struct {
        struct net_request request;
        char bytes[OPENING_MAX];
    } opening;
    size_t start = from->done;
    uint32_t taken = 0;
    int fd;

    long len = from->left ? io_get(from, opening.bytes, sizeof opening.bytes) : 0;
    if (len < 0)
        return len;
    opening.request = (struct net_request){NET_OPENING, last, .id = conduit->id};
    long result =
        outside_ask(&opening.request, sizeof opening.request + len, &taken, sizeof taken, &fd);
    io_seek(from, start + taken);
    if (result >= 0 && fd < 0)
        return taken;

    conduit->guarded = false;
    bool kept = keep_unread(conduit);
    set_descriptor(conduit, fd);
    return result < 0 || !kept ? -ECONNRESET : (long)taken;
}

static void fail(struct conduit *conduit, int error)
{
    struct inet_socket *owner = conduit->owner;

    conduit->guarded = false;
    conduit_close(TAKE(owner->conduit));
    tcp_set_closed(&owner->socket, error);
}

long conduit_send(struct conduit *conduit, struct io *from, int flags)
{
    if (flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (!from->left)
        return 0;
    if (!conduit->guarded)
        return host_stream_write(&conduit->stream, from, 0);

    long sent = send_opening(conduit, from, false);
    if (sent == -ECONNRESET)
        fail(conduit, 0);
    return sent;
}

long conduit_fetch(struct conduit *conduit, size_t wanted)
{
    struct ring *ring = &conduit->owner->socket.bytes;
    size_t used = ring_used(ring);
    size_t goal = MIN(MAX(wanted, conduit->ahead), AHEAD_MAX);

    if (used >= MIN(wanted, goal))
        return (long)used;
    long count = host_socket_fill(&conduit->stream, ring, goal - used);
    conduit->ahead = count == (long)(goal - used) ? 2 * goal : conduit->ahead / 2;
    return count > 0 ? (long)used + count : count;
}

/* The warden may be holding bytes that it could not judge yet. */
static bool end_opening(struct conduit *conduit)
{
    struct io nothing = io_local(NULL, 0);
    return !conduit->guarded || send_opening(conduit, &nothing, true) >= 0;
}

void conduit_finish(struct conduit *conduit)
{
    if (end_opening(conduit))
        shutdown(conduit->fd, SHUT_WR);
    else
        fail(conduit, ECONNRESET);
}

void conduit_close(struct conduit *conduit)
{
    struct net_request request = {.operation = NET_CANCEL, .id = conduit->id};

    if (conduit->fd < 0)
        warden_tell(REQUEST_NET, 0, &request, sizeof request);
    end_opening(conduit);
    conduit_free(conduit);
}

unsigned conduit_poll(struct conduit *conduit)
{
    return host_stream_poll(&conduit->stream);
}

size_t conduit_available(struct conduit *conduit)
{
    return host_stream_available(&conduit->stream);
}

int conduit_connect(struct inet_socket *owner, struct endpoint to)
{
    static uint64_t last_id;

    struct conduit *conduit = conduit_new(last_id += 2);
    if (!conduit)
        return -ENOBUFS;
    struct net_request request = outside_request(NET_CONNECT, conduit->id, to);
    long result = outside_ask(&request, sizeof request, NULL, 0, NULL);
    if (result < 0) {
        conduit_free(conduit);
        return (int)result;
    }
    conduit->owner = owner;
    owner->conduit = conduit;
    return 0;
}

/* A published port leads to whichever of the guest's addresses has a listener. */
static struct inet_socket *find_published(struct endpoint from, uint16_t port)
{
    const struct in6_addr own[] = {ip_from_v4(GUEST_V4), ip_from_v4(INADDR_LOOPBACK),
                                   in6addr_loopback};
    struct inet_socket *connection = NULL;

    /* The host's loopback is not the guest's, and eth0 has no IPv6. */
    if (ip_is_loopback(from.ip) || !ip_is_v4(from.ip))
        from.ip = ip_from_v4(GATEWAY_V4);
    for (size_t i = 0; !connection && i < ARRAY_SIZE(own); i++)
        connection = tcp_incoming(from, (struct endpoint){own[i], port});
    return connection;
}

/* Returns whether it took over `fd`. */
static bool accept_incoming(uint64_t id, const struct net_event *event, int fd)
{
    struct conduit *conduit = fd < 0 ? NULL : conduit_new(id);
    if (!conduit)
        return false;

    conduit->owner = event->guest_port ? find_published(event->from, event->guest_port)
                                       : tcp_incoming(event->from, event->to);
    if (!conduit->owner) {
        conduit_free(conduit);
        return false;
    }
    conduit->owner->conduit = conduit;
    set_descriptor(conduit, fd);
    return true;
}

static void on_event(const struct message_header *header, const void *payload, size_t len, int fd)
{
    struct conduit *conduit = conduit_find(header->id);
    struct net_event event = {0};

    memcpy(&event, payload, MIN(len, sizeof event));
    if (event.kind == NET_INCOMING && accept_incoming(header->id, &event, fd))
        return;
    if (conduit && event.kind == NET_CONNECTED && fd >= 0) {
        conduit->guarded = event.guarded;
        set_descriptor(conduit, fd);
        tcp_set_connected(&conduit->owner->socket);
        return;
    }
    if (conduit) {
        if (conduit->fd >= 0)
            keep_unread(conduit);
        set_descriptor(conduit, -1);
        fail(conduit, header->status ? -header->status : ENOBUFS);
    }
    if (fd >= 0)
        close(fd);
}

void netstack_init(void)
{
    warden_on_event(EVENT_NET, on_event);
}
