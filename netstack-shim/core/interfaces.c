#include "netstack-shim/core/interfaces.h"

#include <errno.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>

#define QUEUE_LENGTH 1000

struct surroundings surroundings;

static const struct interface loopback = {
    .name = "lo",
    .index = 1,
    .flags = IFF_UP | IFF_RUNNING | IFF_LOOPBACK,
    .mtu = LOOPBACK_MTU,
    .hardware_type = ARPHRD_LOOPBACK,
    .v4 = INADDR_LOOPBACK,
    .prefix = 8,
    .loopback = true,
};

static struct interface ethernet = {
    .name = "eth0",
    .index = 2,
    .flags = IFF_UP | IFF_RUNNING | IFF_BROADCAST,
    .mtu = 1500,
    .hardware_type = ARPHRD_ETHER,
    .hardware_address = {0x02}, /* and then its address */
};

const struct interface *interface_by_index(int index)
{
    if (index == loopback.index)
        return &loopback;
    if (index != ethernet.index || !surroundings.v4)
        return NULL;
    ethernet.v4 = surroundings.v4;
    ethernet.prefix = surroundings.prefix;
    memcpy(ethernet.hardware_address + 2, &(uint32_t){htonl(ethernet.v4)}, sizeof ethernet.v4);
    return &ethernet;
}

const struct interface *interface_by_name(const char *name)
{
    interfaces_for_each(interface)
        if (strcmp(interface->name, name) == 0)
            return interface;
    return NULL;
}

uint32_t interface_netmask(const struct interface *interface)
{
    return ~(uint32_t)((uint64_t)UINT32_MAX >> interface->prefix);
}

uint32_t interface_broadcast(const struct interface *interface)
{
    return interface->prefix < 31 ? interface->v4 | ~interface_netmask(interface) : INADDR_ANY;
}

bool ip_is_local(struct in6_addr ip)
{
    return ip_is_loopback(ip) || (!ip_is_any(ip) && ip_equal(ip, ip_from_v4(surroundings.v4)));
}

bool ip_is_broadcast(struct in6_addr ip)
{
    if (!ip_is_v4(ip) || ip_is_any(ip))
        return false;
    interfaces_for_each(interface)
        if (ip_to_v4(ip) == interface_broadcast(interface))
            return true;
    return ip_to_v4(ip) == INADDR_BROADCAST;
}

static void set_address(struct ifreq *request, uint32_t v4)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(v4)}};
    memcpy(&request->ifr_addr, &address, sizeof address);
}

static int list_addresses(guest_ptr arg)
{
    struct ifconf list;
    int len = 0;

    if (copy_in(&list, arg, sizeof list))
        return -EFAULT;
    interfaces_for_each(interface) {
        struct ifreq entry = {0};
        strcpy(entry.ifr_name, interface->name);
        set_address(&entry, interface->v4);
        if (list.ifc_buf && len + (int)sizeof entry > list.ifc_len)
            break;
        if (list.ifc_buf &&
            copy_out((guest_ptr){(uintptr_t)list.ifc_buf + len}, &entry, sizeof entry))
            return -EFAULT;
        len += sizeof entry;
    }
    return copy_out(arg, &len, sizeof len);
}

static int answer(unsigned request, const struct interface *interface, struct ifreq *out)
{
    switch (request) {
    case SIOCGIFNAME:
        strcpy(out->ifr_name, interface->name);
        return 0;
    case SIOCGIFINDEX:
        out->ifr_ifindex = interface->index;
        return 0;
    case SIOCGIFFLAGS:
        out->ifr_flags = (short)interface->flags;
        return 0;
    case SIOCGIFMTU:
        out->ifr_mtu = (int)interface->mtu;
        return 0;
    case SIOCGIFMETRIC:
    case SIOCGIFMAP:
        memset(&out->ifr_ifru, 0, sizeof out->ifr_ifru);
        return 0;
    case SIOCGIFTXQLEN:
        out->ifr_qlen = QUEUE_LENGTH;
        return 0;
    case SIOCGIFHWADDR:
        out->ifr_hwaddr = (struct sockaddr){interface->hardware_type, {0}};
        memcpy(out->ifr_hwaddr.sa_data, interface->hardware_address,
               sizeof interface->hardware_address);
        return 0;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR:
        set_address(out, interface->v4);
        return 0;
    case SIOCGIFNETMASK:
        set_address(out, interface_netmask(interface));
        return 0;
    case SIOCGIFBRDADDR:
        set_address(out, interface->loopback ? INADDR_ANY : interface_broadcast(interface));
        return 0;
    case SIOCETHTOOL:
        return -EOPNOTSUPP;
    default:
        return -EPERM; /* the rest change the interface */
    }
}

long interfaces_ioctl(unsigned request, guest_ptr arg)
{
    struct ifreq data;

    if (request == SIOCGIFCONF)
        return list_addresses(arg);
    if (request < SIOCGIFNAME || request > SIOCSIFMAP)
        return -ENOTTY;
    if (copy_in(&data, arg, sizeof data))
        return -EFAULT;
    data.ifr_name[IFNAMSIZ - 1] = '\0';

    const struct interface *interface = request == SIOCGIFNAME
                                            ? interface_by_index(data.ifr_ifindex)
                                            : interface_by_name(data.ifr_name);
    if (!interface)
        return -ENODEV;
    return answer(request, interface, &data) ?: copy_out(arg, &data, sizeof data);
}
