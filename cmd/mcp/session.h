/*
 * The server's side of stdio: JSON-RPC, a message a line. Tool calls are served one at a time, in
 * order, by code that waits through session_wait; all else is answered during those waits.
 */
#pragma once

#include <jansson.h>
#include <poll.h>

#include "base/timer.h"

#define SESSION_WATCH_MAX 5

/* `tools` and `instructions` are what clients are told. */
void session_start(json_t *tools, const char *instructions);

/* The `params` of the next call, good until session_answer. NULL once the client has left. */
json_t *session_next_call(void);
/* Each ends that call, and says nothing if it was cancelled. The first takes over `result`. */
void session_answer(json_t *result);
void session_refuse(const char *why);

/* As poll. 0 if any may be ready; -ETIME past the deadline; -ECANCELED once for a cancellation. */
MUST_CHECK int session_wait(struct pollfd *watched, size_t count, nanos deadline);

/* Takes over a pipe, and reads it during every wait. `hear` gets its bytes; NULL drops them. */
void session_drain(int pipe, void (*hear)(const char *bytes, size_t len));
/* Reads what those pipes hold now. */
void session_drain_now(void);
