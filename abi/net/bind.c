#include "abi/net/bind.h"

#include <errno.h>
#include <unistd.h>

static int set_flag(int fd, int level, int name, bool value)
{
    return setsockopt(fd, level, name, &(int){value}, sizeof(int));
}

int socket_bound_to(struct endpoint at, uint32_t flags)
{
    int family = flags & BIND_IPV6 ? AF_INET6 : AF_INET;
    int type = flags & BIND_UDP ? SOCK_DGRAM : SOCK_STREAM;
    union inet_sockaddr address;
    socklen_t len = endpoint_to_sockaddr(at, family, &address);

    int fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if ((family == AF_INET6 && set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, flags & BIND_IPV6_ONLY)) ||
        set_flag(fd, SOL_SOCKET, SO_REUSEADDR, flags & BIND_REUSE_ADDRESS) ||
        set_flag(fd, SOL_SOCKET, SO_REUSEPORT, flags & BIND_REUSE_PORT) ||
        bind(fd, &address.any, len)) {
        int error = -errno;
        close(fd);
        return error;
    }
    return fd;
}
