/* What TCP and UDP share: addresses, and the table of ports. */
#pragma once

#include "netstack-shim/core/socket.h"
#include "netstack-shim/dns/resolver.h"

struct inet_socket {
    struct socket socket;
    struct endpoint local, remote;
    struct in6_addr bound_ip; /* what `local.ip` goes back to when it disconnects */
    bool port_chosen;         /* by bind, so that it outlasts a disconnect */
    struct port *port;        /* NULL while unbound */
    struct list port_link;
    struct host_port *host_port; /* in a container */
    unsigned host_port_tries;
    struct list memberships; /* see multicast.h */

    /* TCP */
    bool connect_unreported; /* no connect call has returned the outcome yet */
    bool connect_parked;     /* the call that began it waits to hear if the rules allow it */
    bool was_connected, got_fin;
    struct list callers, caller_link; /* those who wait for room in a listener's backlog */
    struct tcp_host *host;            /* if the peer is outside */

    /* UDP */
    struct corked *corked;
    struct resolver_client resolver;
    struct list relays; /* see udp.h */
};

static inline struct inet_socket *inet_of(struct socket *socket)
{
    return container_of(socket, struct inet_socket, socket);
}

MUST_CHECK int inet_create(int domain, int type, int protocol, struct socket **out);
/* Its TCP_* state, as TCP_INFO and /proc give it. */
int inet_tcp_state(struct socket *socket);

MUST_CHECK int inet_bind(struct socket *socket, const struct address *address);
MUST_CHECK int inet_name(struct socket *socket, bool of_peer, struct address *out);
struct address inet_address(const struct socket *socket, struct endpoint endpoint);

/* Reads where to connect or send to. The unspecified address means this host. */
MUST_CHECK int inet_destination(struct socket *socket, const struct address *address,
                                struct endpoint *out);
/* Binds the socket to an ephemeral port inside if it has none, and gives the source for `to`. */
MUST_CHECK int inet_source(struct socket *socket, struct in6_addr to, struct endpoint *out);
/* Forgets the remote end, and whatever of the local end bind did not choose. */
void inet_disconnect(struct socket *socket);
