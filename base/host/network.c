#include "base/host/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/endpoint.h"
#include "base/host/procfs.h"

static uint32_t v4_of(const struct sockaddr *address)
{
    return ntohl(((const struct sockaddr_in *)(const void *)address)->sin_addr.s_addr);
}

/* Returns the gateway, and leaves `name` empty if there is no default route. */
static uint32_t find_default_route(char name[IF_NAMESIZE])
{
    char text[PROC_TEXT_BYTES], *rest = text;

    proc_read(text, "/proc/self/net/route");
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *interface = strsep(&line, "\t"), *destination = strsep(&line, "\t");
        if (line && strcmp(destination, "00000000") == 0) {
            snprintf(name, IF_NAMESIZE, "%s", interface);
            return ntohl(strtoul(line, NULL, 16));
        }
    }
    return 0;
}

struct host_network host_network(void)
{
    char text[PROC_TEXT_BYTES], name[IF_NAMESIZE] = "";
    struct host_network found = {.gateway = find_default_route(name)};
    struct ifaddrs *all = NULL;

    found.first_unprivileged_port = proc_read(text, "/proc/sys/net/ipv4/ip_unprivileged_port_start")
                                        ? strtoul(text, NULL, 10)
                                        : IPPORT_RESERVED;
    if (getifaddrs(&all))
        return found;
    for (const struct ifaddrs *one = all; one && !found.v4; one = one->ifa_next) {
        if (!one->ifa_addr || one->ifa_addr->sa_family != AF_INET ||
            (one->ifa_flags & IFF_LOOPBACK) || (*name && strcmp(name, one->ifa_name) != 0))
            continue;
        found.v4 = v4_of(one->ifa_addr);
        found.prefix = __builtin_popcount(v4_of(one->ifa_netmask));
    }
    freeifaddrs(all);
    return found;
}
