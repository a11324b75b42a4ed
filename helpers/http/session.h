/*
 * A connection of the guest's, and the one to its server. It goes through stages:
 *
 *     opening ──> handshake ──> http1 ──> websocket or tunnel
 *        │  ^          └──────> http2
 *        │  └───── CONNECT ─────┐
 *        ├──────────────────> http1 ──> http2, websocket or tunnel
 *        └──> tunnel
 *
 * Both sides speak the same version of HTTP, and neither is shared with another session. So a
 * server sees the connections that the guest made, and each closes when the other does.
 */
#pragma once

#include "helpers/http/exchange/judge.h"
#include "helpers/http/stream/wire.h"

struct session;

struct stage {
    size_t state_size; /* it starts as zeroes */
    /* Takes from the wires' `in`, and adds to their `out`. True if it changed anything. */
    bool (*advance)(struct session *session);
    void (*release)(struct session *session); /* or NULL */
    bool drives_wires;                        /* itself, so they are not filled or flushed */
};

struct session {
    struct origin origin;
    struct wire guest, server;
    struct timer wake;
    void *state;      /* the stage's */
    size_t sent;      /* bytes at the start of `guest.in` that the server has had already */
    bool has_backlog; /* the stage has more for the server, even if the guest has gone */

    /* Private. */
    struct list link;
    uint64_t id;
    const struct stage *stage, *next_stage;
    bool is_whole;
    struct timer linger;
};

extern const struct stage opening_stage, handshake_stage, http1_stage, http2_stage, websocket_stage,
    tunnel_stage;

/* Takes over both sockets. */
void session_start(uint64_t id, const struct attempt *attempt, size_t sent, int guest, int server);

/* These take effect once `advance` has returned, and return true for it to return. */
bool session_enter(struct session *session, const struct stage *stage);
/* The guest gets what is in its `out`, and then the end, or a reset unless that `is_whole`. */
bool session_close(struct session *session, bool is_whole);

/* Ends the server's stream if the guest has ended its own. */
void session_pass_end(struct session *session);

/* The guests have gone. Calls `done` when all that they had written is sent, or is stuck. */
void sessions_finish(void (*done)(void));
/* How many there may be, given this many descriptors. */
void sessions_limit(uint64_t descriptors);
