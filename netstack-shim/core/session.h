/*
 * A server in the sentry, on its end of a stream that a guest has connected. Each request, and each
 * reply, comes after its length. A session has one request at a time.
 */
#pragma once

#include "base/loop.h"
#include "netstack-shim/core/socket.h"

struct session;

struct service {
    size_t session_bytes; /* of the service's own struct, which starts with the session */
    size_t length_bytes;
    size_t request_max; /* a longer one ends the session */
    /* The request is in `session->request`, with its length, until session_reply is called. */
    void (*serve)(struct session *session);
    /* The guest has gone, or the session has failed. It is freed next. */
    void (*end)(struct session *session);
};

struct session {
    struct text request;

    /* Private. */
    const struct service *service;
    struct socket *socket;
    struct waiter waiter;
    struct work work;
    struct text reply;
    size_t sent;
    bool busy;
};

/* Takes over the server's end, and closes it if there is no memory. */
void session_serve(const struct service *service, struct socket *socket);
/* With a `len` of 0, there is none. */
void session_reply(struct session *session, const void *bytes, size_t len);
