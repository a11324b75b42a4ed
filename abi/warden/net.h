/*
 * REQUEST_NET and EVENT_NET. The warden alone resolves, checks and connects; the sentry names a
 * destination and gets a descriptor that leads nowhere else.
 *
 * A connection that is subject to the name check is *guarded* at first: the sentry's descriptor
 * only yields what the server says, and what the client says goes through NET_OPENING until the
 * warden has judged it. The warden then ends that descriptor's stream and hands over the
 * connection.
 *
 * A container shares the warden's network. There the warden also keeps a *twin* of each socket that
 * the guest binds, under an id of the sentry's choice.
 */
#pragma once

#include "base/endpoint.h"

#define HOST_NAME_BYTES 256 /* a normalised name and its NUL */
#define HOST_ALIAS      "host.cordon.internal"
#define OPENING_MAX     ((size_t)20 * 1024) /* a whole TLS record fits */

/* Each has a reply, except NET_CANCEL and NET_UNBIND. */
enum net_operation {
    NET_IS_OPEN, /* fails with ENETUNREACH if nothing can enter or leave */
    NET_LOOKUP,  /* may `name` be looked up? Replies with it normalised; asks no resolver */
    NET_CONNECT, /* a refusal is immediate; otherwise NET_CONNECTED follows */
    NET_OPENING, /* client bytes follow. Replies with uint32_t taken, and in the end a descriptor */
    NET_FLOW,    /* replies with a SOCK_SEQPACKET descriptor for UDP to and from one destination */
    NET_CANCEL,  /* the sentry is done with the connection */
    NET_BIND, /* makes a twin at `to`. Replies with its uint16_t port and, for UDP, a descriptor */
    NET_LISTEN, /* NET_INCOMING follows for each connection to the twin */
    NET_UNBIND,
};

/* What a container gets in reply to NET_IS_OPEN. Addresses are in host order, and 0 for none. */
struct surroundings {
    uint32_t shared;
    uint32_t v4, prefix, gateway;
    uint32_t first_unprivileged_port;
};

enum {
    TWIN_UDP = 1 << 0,
    TWIN_IPV6 = 1 << 1,
    TWIN_IPV6_ONLY = 1 << 2,
    TWIN_REUSE_ADDRESS = 1 << 3,
    TWIN_REUSE_PORT = 1 << 4,
};

struct net_request {
    uint32_t operation;
    uint32_t last;              /* NET_OPENING: the client will say no more */
    uint64_t id;                /* of the connection: even if the sentry began it, else odd */
    struct endpoint to;         /* only its port counts if there is a name */
    char name[HOST_NAME_BYTES]; /* or empty */
    uint32_t flags;             /* NET_BIND */
};

/* An event's header has the connection's id, and its error if it has one. */
enum net_event_kind {
    NET_CONNECTED, /* carries the descriptor, unless it failed */
    NET_BROKEN,    /* a relayed connection failed, after the bytes that its descriptor holds */
    NET_INCOMING,  /* carries a connection to a published port, or to a twin */
};

struct net_event {
    uint32_t kind;
    uint16_t guarded;
    uint16_t guest_port; /* 0 for a twin */
    struct endpoint from, to;
};

/* Each message of a flow starts with one byte: 0 before a datagram, or else an errno. */
#define FLOW_MESSAGE_MAX (1 + 65527)

/* A message on a UDP twin's descriptor, in either direction. */
struct twin_datagram {
    struct endpoint peer;
    int32_t error; /* to the sentry: 0, or the errno that came of sending to `peer` */
    char bytes[FLOW_MESSAGE_MAX - 1];
};

#define TWIN_HEADER offsetof(struct twin_datagram, bytes)
