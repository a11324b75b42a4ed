/*
 * REQUEST_NET and EVENT_NET, which the warden passes to and from cordon-net. That helper alone
 * resolves, checks and connects; the sentry names a destination and gets a descriptor that leads
 * nowhere else.
 *
 * A connection that is subject to the name check is *guarded* at first: the sentry's descriptor
 * only yields what the server says, and what the client says goes through NET_OPENING until the
 * helper has judged it. The helper then ends that descriptor's stream and hands over the
 * connection.
 *
 * A container shares the warden's network. There the helper also binds a *host port* for each
 * socket that the guest binds, under an id of the sentry's choice.
 */
#pragma once

#include <arpa/nameser.h>

#include "base/endpoint.h"

#define HOST_NAME_BYTES 256 /* a normalised name and its NUL */
#define HOST_ALIAS      "host.cordon.internal"
#define OPENING_MAX     ((size_t)20 * 1024) /* in all; a whole TLS record fits */

/* Each has a reply, except NET_CLOSE and NET_UNBIND. They are served in order. */
enum net_operation {
    NET_LOOKUP,    /* may `name` be looked up? Asks no resolver */
    NET_CONNECT,   /* the reply may be a refusal; otherwise NET_CONNECTED follows */
    NET_OPENING,   /* client bytes follow. The last reply carries the connection */
    NET_DATAGRAMS, /* replies with a descriptor for UDP to and from one destination */
    NET_CLOSE,     /* the guest has closed a connection that was not handed over yet */
    NET_BIND,   /* binds a host port. Replies with its uint16_t number and, for UDP, a descriptor */
    NET_LISTEN, /* NET_INCOMING follows for each connection to the host port */
    NET_UNBIND,
    NET_RECORDS, /* as NET_LOOKUP; if there may be any, a struct net_records comes on a descriptor
                  */
};

/* A container's network. Addresses are in host order, and 0 for none. */
struct surroundings {
    uint32_t shared;
    uint32_t v4, prefix, gateway;
    uint32_t first_unprivileged_port;
};

enum {
    BIND_UDP = 1 << 0,
    BIND_IPV6 = 1 << 1,
    BIND_IPV6_ONLY = 1 << 2,
    BIND_REUSE_ADDRESS = 1 << 3,
    BIND_REUSE_PORT = 1 << 4,
};

struct net_request {
    uint32_t operation;
    uint32_t last;              /* NET_OPENING: the client will say no more */
    uint64_t id;                /* of the connection: even if the sentry began it, else odd */
    struct endpoint to;         /* only its port counts if there is a name */
    char name[HOST_NAME_BYTES]; /* or empty */
    uint32_t flags;             /* NET_BIND; for NET_RECORDS, their type */
};

/* An event's header has the connection's id, and its error if it has one. */
enum net_event_kind {
    NET_CONNECTED,    /* carries the descriptor, unless it failed */
    NET_BROKEN,       /* a relayed connection failed, after the bytes that its descriptor holds */
    NET_PUBLISHED,    /* carries the descriptor of a published UDP port */
    NET_INCOMING,     /* carries a connection to a published port, or to a host port */
    NET_DOWN,         /* the helper has gone, and every connection is over */
    NET_SURROUNDINGS, /* for a container, ahead of each request from its engine */
};

struct net_event {
    uint32_t kind;
    uint16_t guarded;
    uint16_t guest_port; /* 0 for a host port */
    struct endpoint from, to;
    struct surroundings surroundings;
};

/* A message on a descriptor for UDP, which is SOCK_SEQPACKET, in either direction. */
struct net_datagram {
    struct endpoint peer; /* only a host port's or a published port's counts */
    int32_t error;        /* to the sentry: 0, or the errno that came of sending to the peer */
    char bytes[65527];
};

#define DATAGRAM_HEADER offsetof(struct net_datagram, bytes)

/* A compression pointer to the name in a DNS message's question. */
#define DNS_QUESTION_NAME (NS_CMPRSFLGS << 8 | NS_HFIXEDSZ)

/* The types of NET_RECORDS. */
static inline bool dns_is_fetched(uint32_t type)
{
    return type == ns_t_mx || type == ns_t_srv || type == ns_t_txt;
}

struct net_records {
    uint16_t code, count;    /* an ns_rcode */
    uint8_t bytes[32 * KIB]; /* an answer section, in which each name is DNS_QUESTION_NAME */
};
