/* cordon-net's code, run in the warden's own process and event loop. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/channel.h"
#include "base/host/helper.h"
#include "helpers/net/datagrams.h"
#include "helpers/net/orders.h"
#include "helpers/net/relay.h"
#include "helpers/net/warden.h"
#include "tests/fuzz/world.h"
#include "warden/net/reports.h"

static int channel;

int __real_helper_connect(struct helper *helper, int type, int output);

int __wrap_helper_connect(struct helper *helper, int type, int output)
{
    int ends[2];

    if (strcmp(helper->args[0], "cordon-net") != 0)
        return __real_helper_connect(helper, type, output);
    REQUIRE(socketpair(AF_UNIX, type, 0, ends) == 0 && dup(output) >= 0);
    return orders_start(channel = ends[1], helper->args[1] != NULL) ?: ends[0];
}

void __wrap_net_finish(void)
{
    udp_relays_flush();
    relays_flush();
}

/* ---- In place of helpers/net/warden.c, which would wait for its own thread. ---- */

static void post(struct message_header header, const void *payload, size_t len, int fd)
{
    REQUIRE(channel_send(channel, &header, payload, len, fd, MSG_DONTWAIT) == 0);
    if (fd >= 0)
        close(fd);
}

void warden_reply(int status, const void *payload, size_t len, int fd)
{
    post((struct message_header){NET_REPLY, status, 0}, payload, len, fd);
}

void warden_event(uint64_t id, int status, const struct net_event *event, int fd)
{
    post((struct message_header){NET_EVENT, status, id}, event, sizeof *event, fd);
}

/* No request may lead an honest helper to break the protocol. */
int warden_call(enum net_call call, const void *payload, size_t len)
{
    int status = net_serve_call(call, payload, len);

    REQUIRE(status != -EPROTO);
    return status;
}
