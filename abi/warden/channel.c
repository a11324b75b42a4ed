#include "abi/warden/channel.h"

#include <errno.h>
#include <unistd.h>

#include "base/envelope.h"

int channel_send(int socket, const struct message_header *header, const void *payload, size_t len,
                 int fd, int flags)
{
    struct iovec parts[] = {{(void *)header, sizeof *header}, {(void *)payload, len}};

    return envelope_send(socket, parts, ARRAY_SIZE(parts), fd, flags);
}

long channel_receive(int socket, struct message_header *header, void *payload, size_t size, int *fd,
                     int flags)
{
    struct iovec parts[] = {{header, sizeof *header}, {payload, size}};
    long len = envelope_receive(socket, parts, ARRAY_SIZE(parts), fd, flags | MSG_TRUNC);

    if (len <= 0)
        len = len && len != -ECONNRESET ? len : -EPIPE;
    else if ((size_t)len < sizeof *header || (size_t)len - sizeof *header > size)
        len = -EBADMSG;
    else
        return len - (long)sizeof *header;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return len;
}
