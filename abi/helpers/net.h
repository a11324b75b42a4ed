/*
 * Between the warden and cordon-net, whose stdin and stdout are SOCK_SEQPACKET sockets. The
 * messages are those of abi/warden/channel.h. The warden believes nothing in them.
 */
#pragma once

#include "abi/net/attempt.h"
#include "abi/warden/channel.h"

/* The warden sends these on the helper's stdin. Each gets a NET_REPLY, in order. */
enum net_order {
    ORDER_SETUP,   /* carries a file: a struct net_settings, and the four arrays that it counts */
    ORDER_PROXY,   /* carries a file: see abi/net/proxy.h */
    ORDER_PUBLISH, /* carries a bound socket. The id is the guest's port, and PUBLISH_UDP if so */
    ORDER_REQUEST, /* the sentry's struct net_request, and what follows that */
    ORDER_ANSWER,  /* the struct net_report of a CALL_ASK. The status is 0 for yes */
    ORDER_FINISH,  /* the run is over: send on what the guest had sent, and only then reply */
};

#define PUBLISH_UDP (1U << 16)

/* The helper sends these back on it. The warden passes on what is meant for the sentry. */
enum {
    NET_REPLY = JOB_DONE,
    NET_EVENT,
};

/* The helper makes these on its stdout, and waits for the status. */
enum net_call {
    CALL_RECORD,   /* struct net_report: it is about to be made. Fails if the audit log has */
    CALL_REFUSE,   /* struct net_report. Fails with the error for the guest */
    CALL_ASK,      /* struct net_report: ORDER_ANSWER follows, unless this fails */
    CALL_WITHDRAW, /* the same: its answer is no longer needed */
    CALL_OPEN,     /* a path and its NUL. Opens it to be read, if it is one of the resolver's */
    CALL_HTTP,     /* replies with the channel to cordon-http: see http.h */
};

/* The helper's one argument, if it may bind host ports. */
#define NET_SHARED_ARGUMENT "container"

struct net_settings {
    uint64_t net_rate, connect_rate; /* 0: no limit */
    bool asking, audited;
    size_t allow_count, deny_count; /* of struct rule */
    size_t secret_count;            /* of struct rule too: the host of each --secret */
    size_t pin_count;
};

/* An address that the user gave a name: --add-host, or the host's own loopback. */
struct pin {
    char name[HOST_NAME_BYTES];
    struct in6_addr ip;
};

struct net_report {
    struct attempt attempt;
    struct verdict verdict; /* CALL_REFUSE */
    uint64_t connection;    /* for a question */
};
