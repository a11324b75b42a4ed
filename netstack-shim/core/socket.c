#include "netstack-shim/core/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/call.h"
#include "base/heap.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/core/lease.h"
#include "netstack-shim/core/packet.h"
#include "netstack-shim/core/stream.h"
#include "vfs/core/caller.h"
#include "vfs/core/dentry.h"

struct list all_sockets;

static const struct socket_options default_options = {
#define OPTION(level, name, rule, min, max, initial) .of_##name = (initial),
#include "netstack-shim/core/options.def"
#undef OPTION
    .send_timeout = NEVER,
    .receive_timeout = NEVER,
};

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
    if ((message->flags & MSG_ERRQUEUE) && socket->ops->receive_error)
        return socket->ops->receive_error(socket, message);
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
    packets_disown(socket);
    packets_clear(socket);
    ring_release(&socket->bytes);
    wait_queue_close(&socket->changed);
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
    static struct filesystem sockfs = {.type = "sockfs", .magic = SOCKFS_MAGIC};
    AUTO_DENTRY struct dentry *dentry = dentry_anonymous(&sockfs, "socket", S_IFSOCK | 0777);
    struct file *file;
    if (!dentry || file_new(size, &socket_file_ops, dentry, O_RDWR, &file))
        return NULL;

    struct socket *socket = socket_of(file);
    socket->file.queue = &socket->changed;
    socket->ops = ops;
    socket->domain = domain;
    socket->type = type;
    socket->protocol = protocol;
    socket->options = default_options;
    list_append(&all_sockets, &socket->link);
    return socket;
}

void socket_put(struct socket *socket)
{
    file_put(&socket->file);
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

int socket_await_reply(struct socket *socket)
{
    int result = call_wait(&socket->changed, WAIT_ANY);
    return result == -EWAIT ? -EWAIT_UNINTERRUPTIBLE : result;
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
        if (connection->peer)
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
    struct address address = {0};
    connection->ops->name(connection, true, &address);
    return address;
}

void socket_accepted(struct socket *listener, struct socket *connection)
{
    backlog_remove(listener, connection);
    listener->ops->admit(listener);
}
