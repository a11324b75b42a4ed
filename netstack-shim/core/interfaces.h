/* The guest's network interfaces: lo, and eth0 if anything may enter or leave the sandbox. */
#pragma once

#include "abi/warden/net.h"
#include "vfs/io/guest.h"

#define LOOPBACK_MTU 65536

/* eth0's network, but in a container. It is reserved for benchmarks and is routed nowhere. */
#define OUTSIDE_NETWORK 0xc6120000u
#define OUTSIDE_PREFIX  15
#define GATEWAY_V4      (OUTSIDE_NETWORK + 1) /* stands for the host */
#define GUEST_V4        (OUTSIDE_NETWORK + 2)
#define FIRST_NAME_V4   (OUTSIDE_NETWORK + 3)
#define BROADCAST_V4    (OUTSIDE_NETWORK | UINT32_MAX >> OUTSIDE_PREFIX)

/* Unless the network is shared, this is the make-believe one above. */
extern struct surroundings surroundings;

struct interface {
    const char *name;
    int index;
    unsigned flags, mtu;
    uint16_t hardware_type;
    uint8_t hardware_address[6];
    uint32_t v4; /* in host order */
    unsigned prefix;
    bool loopback; /* and so has ::1 as well */
};

/* NULL if there is none. Indexes run from 1, without gaps. */
const struct interface *interface_by_index(int index);
const struct interface *interface_by_name(const char *name);
uint32_t interface_netmask(const struct interface *interface);
uint32_t interface_broadcast(const struct interface *interface);

#define interfaces_for_each(item)                                                                  \
    for (const struct interface *item = interface_by_index(1); item;                               \
         (item) = interface_by_index((item)->index + 1))

bool ip_is_local(struct in6_addr ip);
bool ip_is_broadcast(struct in6_addr ip);

/* The SIOCGIF* requests. */
MUST_CHECK long interfaces_ioctl(unsigned request, guest_ptr arg);
