#include "netstack-shim/core/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/heap.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/core/lease.h"
#include "netstack-shim/core/packet.h"
#include "netstack-shim/core/stream.h"
#include "netstack-shim/inet/errors.h"
#include "netstack-shim/inet/inet.h"
#include "netstack-shim/netlink/netlink.h"
#include "netstack-shim/netstack.h"
#include "netstack-shim/unix/unix.h"
#include "vfs/core/caller.h"
#include "vfs/core/dentry.h"

struct list all_sockets;

static struct socket *socket_of(struct file *file)
{
    return container_of(file, struct socket, file);
}

long socket_send(struct socket *socket, struct message *message)
{
    long sent = socket->ops->send(socket, message);
    if (sent == -EPIPE && socket->type == SOCK_STREAM && !(message->flags & MSG_NOSIGNAL) &&
        !message->data->done)
        process_hooks.signal_caller(SIGPIPE);
    return sent;
}

long socket_receive(struct socket *socket, struct message *message)
{
    if ((message->flags & MSG_ERRQUEUE) && socket->domain != AF_UNIX)
        return errors_receive(socket, message);
    return socket->ops->receive(socket, message);
}

static long socket_read(struct file *file, struct io *to, off_t *pos)
{
    return to->left ? socket_receive(socket_of(file), &(struct message){.data = to}) : 0;
}

static long socket_write(struct file *file, struct io *from, off_t *pos)
{
    return socket_send(socket_of(file), &(struct message){.data = from});
}

static unsigned socket_poll(struct file *file)
{
    struct socket *socket = socket_of(file);
    if (socket->state == SOCKET_LISTENING)
        return (socket->backlog_count ? READABLE : 0) | socket_poll_state(socket);
    return socket->ops->poll(socket);
}

static int put_last_arrival(const struct socket *socket, nanos unit, guest_ptr to)
{
    int64_t time[] = {socket->last_arrival / SECOND, socket->last_arrival % SECOND / unit};
    return socket->last_arrival ? copy_out(to, time, sizeof time) : -ENOENT;
}

static long socket_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    struct socket *socket = socket_of(file);
    long value;

    if (request == SIOCINQ || request == SIOCOUTQ) {
        if (!socket->ops->queued)
            return -ENOTTY;
        if (socket->state == SOCKET_LISTENING)
            return -EINVAL;
        value = socket->ops->queued(socket, request == SIOCINQ);
    } else if (request == SIOCATMARK && socket->type == SOCK_STREAM) {
        value = stream_at_mark(socket);
    } else if ((request == SIOCGSTAMP_OLD || request == SIOCGSTAMPNS_OLD) && socket->protocol) {
        return put_last_arrival(socket, request == SIOCGSTAMP_OLD ? MICROSECOND : 1, arg);
    } else {
        return interfaces_ioctl(request, arg);
    }
    return value < 0 ? value : copy_out(arg, &(int){(int)value}, sizeof(int));
}

static nanos socket_timeout(struct file *file, bool writing)
{
    const struct socket_options *options = &socket_of(file)->options;
    return writing ? options->send_timeout : options->receive_timeout;
}

static void socket_release(struct file *file)
{
    struct socket *socket = socket_of(file);

    list_remove(&socket->link);
    socket_backlog_clear(socket);
    if (socket->ops->close)
        socket->ops->close(socket);
    errors_clear(socket);
    packets_disown(socket);
    packets_clear(socket);
    ring_release(&socket->bytes);
    wait_queue_close(&socket->changed);
    heap_free(socket);
}

static const struct file_ops socket_file_ops = {
    .read = socket_read,
    .write = socket_write,
    .poll = socket_poll,
    .ioctl = socket_ioctl,
    .timeout = socket_timeout,
    .lease = socket_lease,
    .release = socket_release,
};

struct socket *socket_from_file(struct file *file)
{
    return file->ops == &socket_file_ops ? socket_of(file) : NULL;
}

void *socket_new(size_t size, const struct socket_ops *ops, int domain, int type, int protocol)
{
    AUTO_DENTRY struct dentry *dentry = dentry_anonymous("socket", S_IFSOCK | 0777);
    struct socket *socket = dentry ? heap_alloc(size) : NULL;
    if (!socket)
        return NULL;

    file_init(&socket->file, &socket_file_ops, TAKE(dentry), O_RDWR);
    socket->file.queue = &socket->changed;
    socket->ops = ops;
    socket->domain = domain;
    socket->type = type;
    socket->protocol = protocol;
    socket_options_init(socket);
    list_append(&all_sockets, &socket->link);
    return socket;
}

void socket_put(struct socket *socket)
{
    file_put(&socket->file);
}

int socket_create(int domain, int type, int protocol, struct socket **out)
{
    if (domain < 0 || domain >= AF_MAX)
        return -EAFNOSUPPORT;
    if (type > SOCK_PACKET)
        return -EINVAL;

    switch (domain) {
    case AF_UNIX:
        return unix_create(type, protocol, out);
    case AF_INET:
    case AF_INET6:
        return inet_create(domain, type, protocol, out);
    case AF_NETLINK:
        return netlink_create(type, protocol, out);
    case AF_PACKET:
        return -EPERM;
    default:
        return -EAFNOSUPPORT;
    }
}

int socket_create_pair(int domain, int type, int protocol, struct socket *out[2])
{
    int error = socket_create(domain, type, protocol, &out[0]);
    if (error)
        return error;
    error = domain == AF_UNIX ? socket_create(domain, type, protocol, &out[1]) : -EOPNOTSUPP;
    if (error)
        socket_put(out[0]);
    else
        unix_pair(out[0], out[1]);
    return error;
}

int socket_take_error(struct socket *socket)
{
    int error = socket->error;
    socket->error = 0;
    return -error;
}

void socket_fail(struct socket *socket, int error)
{
    socket_recall(socket);
    socket->error = error;
    wait_wake(&socket->changed, WAIT_ANY);
}

unsigned socket_poll_state(const struct socket *socket)
{
    return (socket->error || socket->error_count ? POLLERR : 0) |
           (socket->shut == SHUT_BOTH ? POLLHUP : 0) |
           (socket->shut & SHUT_RECEIVE ? READABLE | POLLRDHUP : 0);
}

int socket_listen(struct socket *socket, int backlog)
{
    int error = socket->ops->listen ? socket->ops->listen(socket) : -EOPNOTSUPP;
    if (error)
        return error;
    socket->state = SOCKET_LISTENING;
    socket->backlog_max = MIN((unsigned)backlog, NET_SOMAXCONN);
    socket->ops->admit(socket);
    return 0;
}

bool socket_backlog_full(const struct socket *listener)
{
    return listener->backlog_count > listener->backlog_max;
}

void socket_backlog_add(struct socket *listener, struct socket *connection)
{
    list_append(&listener->backlog, &connection->backlog_link);
    listener->backlog_count++;
    wait_wake(&listener->changed, READABLE);
}

static void backlog_remove(struct socket *listener, struct socket *connection)
{
    list_remove(&connection->backlog_link);
    listener->backlog_count--;
    socket_put(connection);
}

void socket_backlog_clear(struct socket *listener)
{
    while (listener->backlog_count) {
        struct socket *connection = list_first(&listener->backlog, struct socket, backlog_link);
        connection->options.linger = (struct linger){.l_onoff = 1};
        if (connection->domain == AF_UNIX && connection->peer)
            connection->peer->error = ECONNRESET;
        backlog_remove(listener, connection);
    }
}

int socket_next_connection(struct socket *listener, struct socket **out)
{
    if (!listener->ops->listen)
        return -EOPNOTSUPP;
    if (listener->state != SOCKET_LISTENING)
        return -EINVAL;
    *out = list_first(&listener->backlog, struct socket, backlog_link);
    if (*out)
        return 0;
    return (listener->shut & SHUT_RECEIVE) && !(listener->file.flags & O_NONBLOCK) ? -EINVAL
                                                                                   : -EAGAIN;
}

struct address socket_peer_at_accept(struct socket *connection)
{
    struct address address;
    if (connection->ops->name(connection, true, &address) == -ENOTCONN)
        address = inet_address(connection, inet_of(connection)->remote);
    return address;
}

void socket_accepted(struct socket *listener, struct socket *connection)
{
    backlog_remove(listener, connection);
    listener->ops->admit(listener);
}
