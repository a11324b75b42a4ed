/* Multicast groups. They are the sandbox's own: nothing sent to one leaves it, or comes in. */
#pragma once

#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/inet/inet.h"

/* Joining, leaving and choosing the interface. -ENOPROTOOPT for any other option. */
MUST_CHECK int multicast_set_option(struct socket *socket, int level, int name, guest_ptr value,
                                    int len);
void multicast_leave_all(struct inet_socket *inet);

/* Where the socket's datagrams for `group` go; NULL if there is no route. */
const struct interface *multicast_route(struct socket *socket, struct in6_addr group);
/* Does the socket take what arrives for `group` on that interface? */
bool multicast_hears(struct inet_socket *inet, struct in6_addr group, int index);
