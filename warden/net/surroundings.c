/* The warden's own network, as a container is to see it. */
#include "abi/warden/net.h"
#include "base/host/network.h"
#include "warden/net/net.h"
#include "warden/services/plan.h"

void net_describe_container(void)
{
    if (options->container) {
        struct host_network own = host_network();
        struct net_event event = {
            .kind = NET_SURROUNDINGS,
            .surroundings = {true, own.v4, own.prefix, own.gateway, own.first_unprivileged_port}};

        link_event(EVENT_NET, 0, 0, &event, sizeof event, -1);
    }
}
