/*
 * A connection to the outside goes through up to three states.
 *
 *   asking    NET_CONNECT is open: the rules, or the user, have yet to allow it
 *   guarded   the descriptor leads to a relay in cordon-net. What the guest sends goes there as
 *             NET_OPENING requests, until the helper has seen the server's name in it
 *   direct    the helper has handed the connection over, and it is read and written here
 *
 * Reads go through the socket's own ring, so that it can be lent to the stub, and so that what a
 * relay held is not lost when its descriptor is replaced. This trusts the warden's events.
 */
#include "netstack-shim/inet/tcp.h"

#include <errno.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/call.h"
#include "base/hash.h"
#include "base/heap.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/dns/resolver.h"
#include "vfs/io/arena.h"
#include "vfs/stream/host_io.h"

#define AHEAD_MAX ARENA_BLOCK_MAX /* so that the ring can be lent */

struct tcp_host {
    struct inet_socket *owner;
    struct hash_node by_id;
    struct list link;
    uint64_t id;
    int fd; /* -1 while connecting */
    struct host_stream stream;
    struct warden_query query; /* NET_CONNECT, and then each NET_OPENING */
    bool guarded, finished;    /* see abi/warden/net.h; the guest will send no more */
    size_t opening_len;
    size_t ahead; /* how much to take from the host at once, while it keeps having that much */
};

/* A send has passed `len` bytes to the helper, and waits for the verdict on them. */
struct sent_note {
    struct call_note note; /* first, so that it is freed with this */
    size_t len;
};

static struct hash_table by_id;
static struct list connections;

static struct tcp_host *tcp_host_new(uint64_t id)
{
    AUTO_FREE struct tcp_host *host = heap_new(struct tcp_host);
    if (!host || !account_charge(ACCOUNT_HOST_FDS, 1))
        return NULL;
    host->id = id;
    host->fd = -1;
    hash_insert(&by_id, &host->by_id, hash_number(id));
    list_append(&connections, &host->link);
    return TAKE(host);
}

static struct tcp_host *tcp_host_find(uint64_t id)
{
    hash_for_each_match(host, &by_id, hash_number(id), struct tcp_host, by_id)
        if (host->id == id)
            return host;
    return NULL;
}

/* Takes over `fd`, which may be -1, in place of the descriptor that it had. */
static void set_descriptor(struct tcp_host *host, int fd)
{
    if (host->fd >= 0) {
        host_stream_release(&host->stream);
        close(host->fd);
    }
    host->fd = fd;
    if (fd < 0)
        return;

    struct socket *socket = &host->owner->socket;
    socket->peer_is_outside = true;
    socket->bytes.capacity = RING_CAPACITY_MAX;
    host_stream_init(&host->stream, fd, HOST_SOCKET, &socket->changed);
    wait_wake(&socket->changed, WAIT_ANY);
}

static void tcp_host_free(struct tcp_host *host)
{
    set_descriptor(host, -1);
    warden_query_cancel(&host->query);
    hash_remove(&by_id, &host->by_id);
    list_remove(&host->link);
    account_refund(ACCOUNT_HOST_FDS, 1);
    heap_free(host);
}

/* Moves what is left in a relay that the helper has stopped into the socket's own ring. */
static bool keep_unread(struct tcp_host *host)
{
    struct ring *ring = &host->owner->socket.bytes;
    long len = 1;

    while (len > 0 && ring_space(ring))
        len = host_socket_fill(&host->stream, ring, MIN(ring_space(ring), 16 * KIB));
    return len <= 0 && len != -ENOMEM;
}

void tcp_host_close(struct tcp_host *host)
{
    struct net_request request = {.operation = NET_CLOSE, .id = host->id};

    if (host->fd < 0 || host->guarded)
        warden_tell(REQUEST_NET, 0, &request, sizeof request);
    host->owner->host = NULL;
    host->owner->socket.peer_is_outside = false;
    tcp_host_free(host);
}

/* What the server said before the failure can still be read. */
static void fail(struct tcp_host *host, int error)
{
    struct socket *socket = &host->owner->socket;

    if (host->fd >= 0)
        keep_unread(host);
    tcp_host_close(host);
    tcp_set_closed(socket, error);
}

/* Passes client bytes to the helper, and returns how many. With none, says that no more will come.
 */
static long send_opening(struct tcp_host *host, struct io *from)
{
    static struct {
        struct net_request request;
        char bytes[OPENING_MAX];
    } opening;

    long len = from ? io_get(from, opening.bytes, OPENING_MAX - host->opening_len) : 0;
    if (len < 0)
        return len;
    opening.request = (struct net_request){NET_OPENING, .last = !from, .id = host->id};
    host->opening_len += len;
    warden_query_send(&host->query, REQUEST_NET, &opening, sizeof opening.request + len, -1);
    return len;
}

void tcp_host_finish(struct tcp_host *host)
{
    host->finished = true;
    if (!host->guarded)
        shutdown(host->fd, SHUT_WR);
    else if (!host->query.is_open)
        send_opening(host, NULL);
}

static void on_judged(struct warden_query *query, long result, const void *reply, int fd)
{
    struct tcp_host *host = container_of(query, struct tcp_host, query);

    wait_wake(&host->owner->socket.changed, WAIT_ANY);
    if (fd >= 0) {
        result = keep_unread(host) ? 0 : -ENOBUFS;
        host->guarded = false;
        set_descriptor(host, fd);
    }
    if (result < 0)
        fail(host, ECONNRESET);
    else if (host->finished)
        tcp_host_finish(host);
}

/* The bytes go on the first attempt, and count as sent on the one after the verdict. */
static long send_guarded(struct tcp_host *host, struct io *from, struct sent_note *sent)
{
    if (!sent) {
        if (!(sent = heap_new(struct sent_note)))
            return -ENOBUFS;
        sent->note.key = host->id;
        call_add_note(&sent->note);
    }
    if (!sent->len && !host->query.is_open) {
        size_t start = from->done;
        long len = send_opening(host, from);
        if (len < 0)
            return len;
        io_seek(from, start);
        sent->len = len;
    }
    if (host->query.is_open)
        return socket_await_reply(&host->owner->socket);

    size_t len = MIN(sent->len, from->left);
    sent->len = 0;
    io_seek(from, from->done + len);
    return (long)len;
}

long tcp_host_send(struct tcp_host *host, struct io *from, int flags)
{
    struct call_note *note = current_call ? call_find_note(host->id) : NULL;
    struct sent_note *sent = note ? container_of(note, struct sent_note, note) : NULL;

    if (flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (!from->left)
        return 0;
    if (host->guarded || (sent && sent->len))
        return current_call ? send_guarded(host, from, sent) : -EAGAIN;
    return host_stream_write(&host->stream, from, NULL);
}

long tcp_host_fetch(struct tcp_host *host, size_t wanted)
{
    struct ring *ring = &host->owner->socket.bytes;
    size_t used = ring_used(ring);
    size_t goal = MIN(MAX(wanted, host->ahead), AHEAD_MAX);

    if (used >= MIN(wanted, goal))
        return (long)used;
    if (host->query.is_open) /* the relay's end may be that of the guard, and not the server's */
        return -EAGAIN;
    long count = host_socket_fill(&host->stream, ring, goal - used);
    host->ahead = count == (long)(goal - used) ? 2 * goal : host->ahead / 2;
    return count > 0 ? (long)used + count : count;
}

unsigned tcp_host_poll(struct tcp_host *host)
{
    return host->query.is_open ? 0 : host_stream_poll(&host->stream);
}

size_t tcp_host_available(struct tcp_host *host)
{
    return host_stream_available(&host->stream);
}

bool tcp_host_is_asking(const struct tcp_host *host)
{
    return host->query.is_open;
}

static void on_admitted(struct warden_query *query, long result, const void *reply, int fd)
{
    struct tcp_host *host = container_of(query, struct tcp_host, query);

    query->answered = on_judged;
    wait_wake(&host->owner->socket.changed, WAIT_ANY);
    if (fd >= 0)
        close(fd);
    if (result < 0)
        fail(host, (int)-result);
}

int tcp_host_connect(struct inet_socket *owner, struct endpoint to)
{
    static uint64_t last_id;
    struct net_request request = resolver_request(NET_CONNECT, last_id += 2, to);

    if (!(owner->host = tcp_host_new(request.id)))
        return -ENOBUFS;
    owner->host->owner = owner;
    owner->host->query.answered = on_admitted;
    warden_query_send(&owner->host->query, REQUEST_NET, &request, sizeof request, -1);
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
    struct tcp_host *host = fd < 0 ? NULL : tcp_host_new(id);
    if (!host)
        return false;

    host->owner = event->guest_port ? find_published(event->from, event->guest_port)
                                    : tcp_incoming(event->from, event->to);
    if (!host->owner) {
        tcp_host_free(host);
        return false;
    }
    host->owner->host = host;
    set_descriptor(host, fd);
    return true;
}

void tcp_host_event(uint64_t id, int status, const struct net_event *event, int fd)
{
    struct tcp_host *host = tcp_host_find(id);

    if (event->kind == NET_INCOMING && accept_incoming(id, event, fd))
        return;
    if (host && host->fd < 0 && event->kind == NET_CONNECTED && fd >= 0) {
        host->guarded = event->guarded;
        set_descriptor(host, fd);
        tcp_set_connected(&host->owner->socket);
        return;
    }
    if (event->kind == NET_DOWN) {
        list_for_each(each, &connections, struct tcp_host, link)
            fail(each, ENETDOWN);
    } else if (host) {
        fail(host, status ? -status : ENOBUFS);
    }
    if (fd >= 0)
        close(fd);
}
