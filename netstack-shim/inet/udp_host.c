#include "netstack-shim/inet/udp.h"

#include <errno.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/call.h"
#include "base/heap.h"
#include "base/loop.h"
#include "netstack-shim/dns/resolver.h"

#define RELAYS_PER_SOCKET 64 /* past that, the one that has been idle longest goes */

struct relay {
    struct list link; /* on its owner's `relays`, the latest used first */
    struct inet_socket *owner;
    struct endpoint to; /* its port is 0 if it leads anywhere */
    struct watch watch;
};

static struct net_datagram datagram;

static void relay_free(struct relay *relay)
{
    list_remove(&relay->link);
    watch_stop(&relay->watch);
    close(relay->watch.fd);
    account_refund(ACCOUNT_HOST_FDS, 1);
    heap_free(relay);
}

static void on_readable(struct watch *watch, unsigned events)
{
    struct relay *relay = container_of(watch, struct relay, watch);
    ssize_t got = read(watch->fd, &datagram, sizeof datagram);
    ssize_t len = got - (ssize_t)DATAGRAM_HEADER;
    struct endpoint peer = relay->to.port ? relay->to : datagram.peer;
    struct io bytes = io_local(datagram.bytes, MAX(len, 0));

    if (len >= 0 && datagram.error)
        udp_report(relay->owner, peer, datagram.error, &bytes);
    else if (len >= 0)
        udp_deliver(relay->owner, peer, datagram.bytes, len);
    else if (got >= 0 || (errno != EAGAIN && errno != ECONNRESET))
        relay_free(relay);
}

/* Takes over `fd`. NULL without the means. */
static struct relay *relay_new(struct inet_socket *owner, struct endpoint to, int fd)
{
    struct relay *relay = heap_new(struct relay);

    if (!relay || !account_charge(ACCOUNT_HOST_FDS, 1)) {
        heap_free(relay);
        close(fd);
        return NULL;
    }
    *relay = (struct relay){.owner = owner, .to = to, .watch = {.fd = fd, .ready = on_readable}};
    list_prepend(&owner->relays, &relay->link);
    if (watch_set(&relay->watch, POLLIN) == 0)
        return relay;
    relay_free(relay);
    return NULL;
}

int udp_host_adopt(struct inet_socket *owner, int fd)
{
    return relay_new(owner, (struct endpoint){0}, fd) ? 0 : -ENOBUFS;
}

static int relay_to(struct inet_socket *owner, struct endpoint to, struct relay **out)
{
    size_t count = 0;
    int fd;

    list_for_each(relay, &owner->relays, struct relay, link) {
        if (!relay->to.port || endpoint_equal(relay->to, to)) {
            *out = relay;
            return 0;
        }
        if (++count == RELAYS_PER_SOCKET)
            relay_free(relay);
    }

    /* The id tells the datagrams of one sendmmsg apart. */
    struct net_request request = resolver_request(NET_DATAGRAMS, current_call->progress, to);
    long result = warden_await(REQUEST_NET, &(struct warden_exchange){.request = &request,
                                                                      .request_len = sizeof request,
                                                                      .reply_fd = &fd});
    if (result < 0)
        return (int)result;
    *out = relay_new(owner, to, fd);
    return *out ? 0 : -ENOBUFS;
}

int udp_host_send(struct inet_socket *owner, struct endpoint to, struct io *data)
{
    struct relay *relay = NULL;

    int error = relay_to(owner, to, &relay);
    if (!relay)
        return error;
    list_remove(&relay->link);
    list_prepend(&owner->relays, &relay->link);
    return udp_host_write(relay->watch.fd, to, data);
}

int udp_host_write(int fd, struct endpoint to, struct io *data)
{
    struct iovec whole = {&datagram, DATAGRAM_HEADER + data->left};
    size_t len = data->left;

    datagram.peer = to;
    if (len && io_get(data, datagram.bytes, len) != (long)len)
        return -EFAULT;
    /* One that the helper has no room for is lost, as in any full queue on the way. */
    sendmsg(fd, &(struct msghdr){.msg_iov = &whole, .msg_iovlen = 1}, MSG_DONTWAIT | MSG_NOSIGNAL);
    return 0;
}

void udp_host_close(struct inet_socket *owner)
{
    list_for_each(relay, &owner->relays, struct relay, link)
        relay_free(relay);
}
