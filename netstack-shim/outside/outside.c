#include "netstack-shim/outside/outside.h"

#include "abi/warden/client.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/outside/resolver.h"

const struct surroundings *outside(void)
{
    static struct surroundings found = {false, GUEST_V4, OUTSIDE_PREFIX, GATEWAY_V4,
                                        IPPORT_RESERVED};
    static bool asked;

    if (!asked) {
        struct net_request request = {.operation = NET_IS_OPEN};
        if (outside_ask(&request, sizeof request, &found, sizeof found, NULL) < 0)
            found.v4 = 0;
        asked = true;
    }
    return &found;
}

bool outside_is_open(void)
{
    return outside()->v4 || outside()->shared;
}

struct net_request outside_request(enum net_operation operation, uint64_t id, struct endpoint to)
{
    struct net_request request = {.operation = operation, .id = id, .to = to};
    const char *name = resolver_name_of(to.ip);

    if (name)
        strcpy(request.name, name);
    return request;
}

long outside_ask(const struct net_request *request, size_t len, void *reply, size_t reply_size,
                 int *fd)
{
    struct warden_exchange exchange = {
        .request = request,
        .request_len = len,
        .reply = reply,
        .reply_size = reply_size,
        .reply_fd = fd,
    };
    if (fd)
        *fd = -1;
    return warden_ask(REQUEST_NET, &exchange);
}

void outside_post(int fd, void *message, size_t len)
{
    struct msghdr header = {.msg_iov = &(struct iovec){message, len}, .msg_iovlen = 1};
    sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}
