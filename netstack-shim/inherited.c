/*
 * A standard stream that is one of the caller's sockets. Runtimes such as node choose how to use
 * their stdio from what the socket calls say, so the guest gets a connected Unix stream socket
 * without a name, whatever the host's family and addresses. Only bytes cross it.
 */
#include <errno.h>

#include "netstack-shim/core/socket.h"
#include "netstack-shim/netstack.h"
#include "vfs/dev/stdio.h"

static struct inherited {
    struct socket_ops ops; /* a Unix socket's, with the transport replaced */
    struct file *stream;
    void (*close_unix)(struct socket *socket);
} inherited[3];

static struct file *stream_of(const struct socket *socket)
{
    return container_of(socket->ops, struct inherited, ops)->stream;
}

static int inherited_connect(struct socket *socket, const struct address *address)
{
    return -EISCONN;
}

static int inherited_name(struct socket *socket, bool of_peer, struct address *out)
{
    *out = (struct address){.len = sizeof(sa_family_t), .family = AF_UNIX};
    return 0;
}

static long inherited_send(struct socket *socket, struct message *message)
{
    if (message->control.len || (message->flags & MSG_OOB))
        return -EOPNOTSUPP;
    return stdio_write_quietly(stream_of(socket), message->data);
}

static long inherited_receive(struct socket *socket, struct message *message)
{
    if (message->flags & MSG_OOB)
        return -EINVAL;
    if (message->flags & MSG_PEEK) {
        message->complete = true;
        return stdio_peek(stream_of(socket), message->data);
    }
    return file_read(stream_of(socket), message->data, NULL);
}

static int inherited_shutdown(struct socket *socket, unsigned directions)
{
    int how = directions == SHUT_BOTH ? SHUT_RDWR : directions == SHUT_SEND ? SHUT_WR : SHUT_RD;
    return stdio_shutdown(stream_of(socket), how);
}

static unsigned inherited_poll(struct socket *socket)
{
    return file_poll(stream_of(socket));
}

static long inherited_queued(struct socket *socket, bool incoming)
{
    return incoming ? stdio_unread(stream_of(socket)) : 0;
}

static void inherited_close(struct socket *socket)
{
    container_of(socket->ops, struct inherited, ops)->close_unix(socket);
    file_put(stream_of(socket));
}

int netstack_adopt_stdio(int fd, struct file **file)
{
    struct socket *socket;
    if (!S_ISSOCK(file_inode(*file)->mode))
        return 0;
    int error = socket_create(AF_UNIX, SOCK_STREAM, 0, &socket);
    if (error)
        return error;

    struct socket_ops *ops = &inherited[fd].ops;
    *ops = *socket->ops;
    ops->connect = inherited_connect;
    ops->name = inherited_name;
    ops->send = inherited_send;
    ops->receive = inherited_receive;
    ops->shutdown = inherited_shutdown;
    ops->poll = inherited_poll;
    ops->queued = inherited_queued;
    ops->listen = NULL;
    inherited[fd].close_unix = ops->close;
    ops->close = inherited_close;
    socket->ops = ops;
    socket->state = SOCKET_CONNECTED;

    struct file *stream = inherited[fd].stream = *file;
    dentry_put(socket->file.dentry);
    socket->file.dentry = dentry_get(stream->dentry);
    socket->file.queue = stream->queue;
    socket->file.flags = stream->flags;
    *file = &socket->file;
    return 0;
}
