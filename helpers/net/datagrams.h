/*
 * UDP. Whoever holds a UDP socket can send to any address, so the helper keeps it, and the sentry
 * gets one end of a SOCK_SEQPACKET pair. Datagrams over the rate, or with no room, are dropped.
 */
#pragma once

#include "helpers/net/policy.h"

/* For an attempt that has been admitted. Returns the sentry's end, or -errno. It lasts as that. */
MUST_CHECK int udp_relay_dial(const struct attempt *attempt);

/*
 * For a container's host port, which may send anywhere. `fd` stays the caller's. Or NULL.
 * `closed` is called as soon as the guest has closed it: the sentry's own word comes by way of the
 * warden, and so after datagrams that the guest sent later.
 */
MUST_CHECK struct udp_relay *udp_relay_port(int fd, int family, void (*closed)(uint64_t id),
                                            uint64_t id, int *sentry_end);
/* Takes over a port of -p, which answers only those who sent to it. Returns as the first does. */
MUST_CHECK int udp_relay_publish(int fd, int family);
/* Sends on what the guest had sent, and frees it. */
void udp_relay_stop(struct udp_relay *relay);

/* The run is over: sends on what the guest had sent. */
void udp_relays_flush(void);
