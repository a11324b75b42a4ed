/* Making, naming and connecting sockets. */
#include "sentry/sys/sockets.h"

#include <fcntl.h>
#include <sys/syscall.h>

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define TYPE_BITS    0xf

int socket_at(struct task *t, int fd, struct socket **out)
{
    struct file *file = task_pin_file(t, 0, fd);
    *out = file ? socket_from_file(file) : NULL;
    return *out ? 0 : file ? -ENOTSOCK : -EBADF;
}

int address_copy_in(struct address *address, guest_ptr from, int len)
{
    if ((size_t)len > sizeof address->storage)
        return -EINVAL;
    memset(address, 0, sizeof *address);
    address->len = len;
    return copy_in(&address->storage, from, len);
}

int address_copy_out(const struct address *address, guest_ptr to, guest_ptr len_at)
{
    int room;

    if (copy_in(&room, len_at, sizeof room))
        return -EFAULT;
    if (room < 0)
        return -EINVAL;
    return copy_out(to, &address->storage, MIN((socklen_t)room, address->len))
               ?: copy_out(len_at, &address->len, sizeof address->len);
}

long sys_socket(struct task *t, const union arg *a)
{
    struct socket *socket;

    if (a[1].i & ~(TYPE_BITS | SOCKET_FLAGS))
        return -EINVAL;
    int error = socket_create(a[0].i, a[1].i & TYPE_BITS, a[2].i, &socket);
    if (error)
        return error;
    AUTO_FILE struct file *file = &socket->file;
    file->flags |= a[1].i & SOCK_NONBLOCK;
    return fd_install(t->caller.fds, file, a[1].i & SOCK_CLOEXEC);
}

long sys_socketpair(struct task *t, const union arg *a)
{
    struct socket *pair[2];

    if (a[1].i & ~(TYPE_BITS | SOCKET_FLAGS))
        return -EINVAL;
    int error = socket_create_pair(a[0].i, a[1].i & TYPE_BITS, a[2].i, pair);
    if (error)
        return error;
    struct file *ends[2] = {&pair[0]->file, &pair[1]->file};
    for (int i = 0; i < 2; i++)
        ends[i]->flags |= a[1].i & SOCK_NONBLOCK;
    return install_pair(t, ends, a[1].i & SOCK_CLOEXEC, a[3].ptr);
}

long sys_bind(struct task *t, const union arg *a)
{
    struct socket *socket;
    struct address address;

    int error = socket_at(t, a[0].i, &socket) ?: address_copy_in(&address, a[1].ptr, a[2].i);
    return error ?: socket->ops->bind(socket, &address);
}

long sys_listen(struct task *t, const union arg *a)
{
    struct socket *socket;
    return socket_at(t, a[0].i, &socket) ?: socket_listen(socket, a[1].i);
}

long sys_accept4(struct task *t, const union arg *a)
{
    struct socket *listener, *connection;

    int result = socket_at(t, a[0].i, &listener);
    if (result != -EBADF && (a[3].i & ~SOCKET_FLAGS))
        return -EINVAL;
    result = result ?: fd_find_free(t->caller.fds, 0);
    if (result < 0)
        return result;
    result = socket_next_connection(listener, &connection);
    if (result)
        return result == -EAGAIN ? file_wait(&listener->file, POLLIN) : result;

    if (a[1].ul) {
        struct address peer = socket_peer_at_accept(connection);
        result = address_copy_out(&peer, a[1].ptr, a[2].ptr);
    }
    connection->file.flags |= a[3].i & SOCK_NONBLOCK;
    result = result ?: fd_install(t->caller.fds, &connection->file, a[3].i & SOCK_CLOEXEC);
    socket_accepted(listener, connection);
    return result;
}

long sys_connect(struct task *t, const union arg *a)
{
    struct socket *socket;
    struct address address;

    int result = socket_at(t, a[0].i, &socket) ?: address_copy_in(&address, a[1].ptr, a[2].i);
    if (result)
        return result;
    result = socket->ops->connect(socket, &address);
    if (socket->file.flags & O_NONBLOCK)
        return result;

    if (result == -EINPROGRESS)
        result = socket->ops->connect(socket, &address);
    if (result != -EAGAIN && result != -EALREADY)
        return result;
    int wait = file_wait(&socket->file, POLLOUT);
    return wait == -EAGAIN && result == -EALREADY ? -EINPROGRESS : wait;
}

long sys_shutdown(struct task *t, const union arg *a)
{
    static const unsigned directions[] = {
        [SHUT_RD] = SHUT_RECEIVE, [SHUT_WR] = SHUT_SEND, [SHUT_RDWR] = SHUT_BOTH};
    struct socket *socket;

    int error = socket_at(t, a[0].i, &socket);
    if (error)
        return error;
    if (!socket->ops->shutdown)
        return -EOPNOTSUPP;
    if (a[1].u >= ARRAY_SIZE(directions))
        return -EINVAL;
    return socket->ops->shutdown(socket, directions[a[1].u]);
}

long sys_getsockname(struct task *t, const union arg *a)
{
    struct socket *socket;
    struct address address;

    int error = socket_at(t, a[0].i, &socket)
                    ?: socket->ops->name(socket, t->nr == SYS_getpeername, &address);
    return error ?: address_copy_out(&address, a[1].ptr, a[2].ptr);
}

long sys_setsockopt(struct task *t, const union arg *a)
{
    struct socket *socket;
    return socket_at(t, a[0].i, &socket) ?: sockopt_set(socket, a[1].i, a[2].i, a[3].ptr, a[4].i);
}

long sys_getsockopt(struct task *t, const union arg *a)
{
    struct socket *socket;
    int len;

    int error = socket_at(t, a[0].i, &socket) ?: copy_in(&len, a[4].ptr, sizeof len);
    if (error)
        return error;
    len = sockopt_get(socket, a[1].i, a[2].i, a[3].ptr, len);
    return len < 0 ? len : copy_out(a[4].ptr, &len, sizeof len);
}
