/* The send and receive families. */
#include <limits.h>
#include <sys/syscall.h>

#include "base/heap.h"
#include "sentry/sys/sockets.h"
#include "sentry/time/clock.h"

#define FIELD(header, member) guest_offset(header, offsetof(struct msghdr, member))

static guest_ptr as_guest(const void *pointer)
{
    return (guest_ptr){(uintptr_t)pointer};
}

/* What an attempt that ended in `result`, after `done` bytes in all, makes of the call. */
static long conclude(struct socket *socket, const struct message *message, long result, size_t done,
                     unsigned events)
{
    if (result == -EAGAIN && !(message->flags & MSG_DONTWAIT))
        result = file_wait(&socket->file, events);
    return done && !call_is_wait(result) ? (long)done : result;
}

/* `*progress` is how much of a stream's bytes earlier attempts have moved. */
static long send_message(struct socket *socket, struct message *message, size_t *progress)
{
    long result;

    io_seek(message->data, *progress);
    do {
        result = socket_send(socket, message);
        if (result > 0)
            *progress += result;
    } while (result > 0 && message->data->left);
    return conclude(socket, message, result, *progress, POLLOUT);
}

static long receive_message(struct socket *socket, struct message *message, size_t *progress)
{
    size_t enough = 0;
    long result;

    if (socket->type == SOCK_STREAM)
        enough = MIN(message->data->left,
                     message->flags & MSG_WAITALL ? SIZE_MAX : (size_t)option(socket, SO_RCVLOWAT));
    io_seek(message->data, *progress);
    do {
        result = socket_receive(socket, message);
        if (result > 0)
            *progress += result;
    } while (result > 0 && *progress < enough && !message->complete);
    return conclude(socket, message, result, *progress, POLLIN);
}

long sys_sendto(struct task *t, const union arg *a)
{
    struct socket *socket;
    struct address to;
    struct io data = io_guest(a[1].ptr, a[2].ul);
    struct message message = {.data = &data, .flags = a[3].i};

    int error = socket_at(t, a[0].i, &socket);
    if (!error && a[4].ul) {
        error = address_copy_in(&to, a[4].ptr, a[5].i);
        message.address = a[5].i || socket->domain != AF_UNIX ? &to : NULL;
    }
    return error ?: send_message(socket, &message, &t->call.progress);
}

long sys_recvfrom(struct task *t, const union arg *a)
{
    struct socket *socket;
    struct address from = {0};
    struct io data = io_guest(a[1].ptr, a[2].ul);
    struct message message = {.data = &data, .flags = a[3].i, .address = &from};

    long result =
        socket_at(t, a[0].i, &socket) ?: receive_message(socket, &message, &t->call.progress);
    if (result < 0 || !a[4].ul)
        return result;
    return address_copy_out(&from, a[4].ptr, a[5].ptr) ?: result;
}

static int header_copy_in(guest_ptr at, struct msghdr *header, struct io *data)
{
    if (copy_in(header, at, sizeof *header))
        return -EFAULT;
    if (!header->msg_name)
        header->msg_namelen = 0;
    if ((int)header->msg_namelen < 0)
        return -EINVAL;
    if (header->msg_iovlen > IOV_MAX)
        return -EMSGSIZE;
    return io_guest_vector(data, as_guest(header->msg_iov), header->msg_iovlen);
}

static long send_header(struct socket *socket, const struct msghdr *header, struct message message,
                        size_t *progress)
{
    struct address to;
    AUTO_FREE char *control = NULL;

    int error = address_copy_in(&to, as_guest(header->msg_name),
                                (int)MIN(header->msg_namelen, sizeof to.storage));
    if (error)
        return error;
    if (header->msg_controllen) {
        if (header->msg_controllen >= NET_OPTMEM_MAX ||
            !(control = heap_alloc(header->msg_controllen)))
            return -ENOBUFS;
        if (copy_in(control, as_guest(header->msg_control), header->msg_controllen))
            return -EFAULT;
    }
    message.address = to.len ? &to : NULL;
    message.control = (struct text){.data = control, .len = header->msg_controllen};
    return send_message(socket, &message, progress);
}

static int results_copy_out(guest_ptr at, const struct msghdr *header, struct message *message)
{
    struct text *control = &message->control;
    int flags = message->result_flags | (message->flags & MSG_CMSG_CLOEXEC);

    if (control->failed || copy_out(as_guest(header->msg_control), control->data, control->len)) {
        control->len = 0;
        flags |= MSG_CTRUNC;
    }
    int error = header->msg_name ? address_copy_out(message->address, as_guest(header->msg_name),
                                                    FIELD(at, msg_namelen))
                                 : 0;
    error = error ?: copy_out(FIELD(at, msg_controllen), &control->len, sizeof control->len);
    return error ?: copy_out(FIELD(at, msg_flags), &flags, sizeof flags);
}

/* Sends or receives, as the call's number says, the message whose msghdr is at `at`. */
static long transfer(struct socket *socket, guest_ptr at, int flags, size_t *progress)
{
    struct msghdr header;
    struct address from = {0};
    AUTO_IO struct io data = {0};
    struct message message = {.data = &data, .flags = flags};

    int error = header_copy_in(at, &header, &data);
    if (error)
        return error;
    if (current_task()->nr == SYS_sendmsg || current_task()->nr == SYS_sendmmsg)
        return send_header(socket, &header, message, progress);

    message.address = &from;
    message.control_room = header.msg_control ? header.msg_controllen : 0;
    long result = receive_message(socket, &message, progress);
    if (result >= 0)
        result = results_copy_out(at, &header, &message) ?: result;
    text_release(&message.control);
    return result;
}

long sys_recvmsg(struct task *t, const union arg *a)
{
    struct socket *socket;
    return socket_at(t, a[0].i, &socket) ?: transfer(socket, a[1].ptr, a[2].i, &t->call.progress);
}

/* Messages are counted in `call.progress`, and the bytes of the one under way in `call.state`. */
static long transfer_batch(struct task *t, const union arg *a, nanos timeout)
{
    struct call *call = &t->call;
    struct socket *socket;
    int flags = a[3].i;

    long result = socket_at(t, a[0].i, &socket);
    if (result)
        return result;
    size_t *bytes = call->state = call->state ?: heap_new(size_t);
    nanos began = call_since();
    call->drop_state = heap_free;
    if (!bytes)
        return -ENOMEM;
    while (call->progress < MIN(a[2].u, IOV_MAX)) {
        guest_ptr at = guest_offset(a[1].ptr, call->progress * sizeof(struct mmsghdr));
        if ((flags & MSG_WAITFORONE) && call->progress)
            flags |= MSG_DONTWAIT;
        result = transfer(socket, at, flags, bytes);
        if (call_is_wait(result) && !(call->interrupted && *bytes))
            return result;

        unsigned len = *bytes;
        if (result < 0 && !len)
            break;
        *bytes = 0;
        if ((result = copy_out(guest_offset(at, sizeof(struct msghdr)), &len, sizeof len)))
            break;
        call->progress++;
        /* As on Linux, the timeout is looked at only when a message has come. */
        if (call->interrupted || time_now() - began >= timeout)
            break;
        if (call_yield())
            return -EWAIT;
    }
    return call->progress ? (long)call->progress : result;
}

long sys_recvmmsg(struct task *t, const union arg *a)
{
    nanos timeout = timeout_copy_in(a[4].ptr);
    long result = timeout < 0 ? timeout : transfer_batch(t, a, timeout);
    if (result <= 0 || !a[4].ul)
        return result;
    struct timespec time = nanos_to_timespec(MAX(timeout - (time_now() - call_since()), 0));
    return copy_out(a[4].ptr, &time, sizeof time) ?: result;
}
