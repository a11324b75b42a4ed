#include "abi/warden/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int channel_send(int socket, const struct message_header *header, const void *payload, size_t len,
                 int fd, int flags)
{
    struct iovec parts[] = {{(void *)header, sizeof *header}, {(void *)payload, len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    union control control = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};

    if (fd >= 0) {
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = control.header.cmsg_len;
    }
    while (sendmsg(socket, &message, flags | MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

long channel_receive(int socket, struct message_header *header, void *payload, size_t size, int *fd,
                     int flags)
{
    struct iovec parts[] = {{header, sizeof *header}, {payload, size}};
    union control control = {0};
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = ARRAY_SIZE(parts),
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(sizeof *fd), /* not the padded size, which has room for two */
    };
    ssize_t len;

    *fd = -1;
    while ((len = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC)) < 0)
        if (errno != EINTR)
            return errno == ECONNRESET ? -EPIPE : -errno;
    if (control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    if ((size_t)len >= sizeof *header && !(message.msg_flags & MSG_TRUNC))
        return len - (long)sizeof *header;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return len == 0 ? -EPIPE : -EBADMSG;
}
