/*
 * The warden's end of abi/warden/link.h. Every byte of a request may be hostile, though a handler
 * can count on what the table in warden/monitor.c says of it.
 *
 * The warden has one thread, which runs the event loop of base/loop.h and the timers of
 * base/timer.h. Nothing that a callback does may block.
 */
#pragma once

#include "abi/warden/link.h"

struct request {
    uint32_t type;
    uint64_t id;
    const void *payload; /* aligned for any type; good until the handler returns */
    size_t len;
    int fd;     /* passed with it, or -1. Closed after the handler, unless that sets it to -1 */
    int status; /* only in a worker's message */
    /* A handler that finds it so sets this, and does not reply. That ends the run. */
    bool malformed;
};

/* 0, or as channel_receive fails. `payload` has room for MESSAGE_PAYLOAD_MAX. */
MUST_CHECK int request_receive(int socket, struct request *request, void *payload, int flags);

/* Takes over both descriptors, and passes each request to `serve`. */
MUST_CHECK int link_start(int requests, int events, void (*serve)(struct request *request));
/* Serves the requests that are already queued. */
void link_drain(void);

/* `status` is 0 or -errno. `fd` is -1, or a descriptor to pass, which stays the caller's. */
void link_reply(const struct request *request, int status, const void *payload, size_t len, int fd);
void link_answer(const struct request *request, int status); /* with only that */
/* Replies with `fd` and closes it, or if it is -errno with that. */
void link_reply_fd(const struct request *request, int fd);

/* Never blocks: events that the sentry is slow to read are queued, up to a bound. 0 or -errno. */
int link_event(enum event_type type, uint64_t id, int status, const void *payload, size_t len,
               int fd);
