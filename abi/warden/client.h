/* The sentry's end of the warden protocol. */
#pragma once

#include "abi/warden/link.h"
#include "base/hash.h"
#include "base/text.h"

/* Starts listening for events. */
MUST_CHECK int warden_link_init(void);

/* Sends a request that has no reply, or that an event with this `id` will end. */
void warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len);

struct warden_exchange {
    const void *request;
    size_t request_len;
    const int *request_fd; /* a descriptor to pass, or NULL */
    void *reply;
    size_t reply_size;
    int *reply_fd;           /* receives a descriptor, which the caller owns, or -1 */
    struct text *reply_text; /* or else, has what that holds appended to it */

    /* For warden_await. */
    uint64_t subject; /* tells apart requests whose bytes are the same */
    bool once;        /* an attempt that follows the reply asks afresh */
};

/*
 * Sends a request and waits for the reply, and so stops the whole sandbox. It is for boot, and for
 * the few cases that docs/architecture.md lists. Returns the reply's length or -errno.
 */
MUST_CHECK long warden_ask(enum request_type type, const struct warden_exchange *exchange);

/*
 * The same for a handler, without waiting: it returns -EWAIT_UNINTERRUPTIBLE until the reply has
 * come. Each later attempt of the call that makes the same request gets that reply, though only the
 * first gets its descriptor. A call that has asked several things is woken by the last reply.
 */
MUST_CHECK long warden_await(enum request_type type, const struct warden_exchange *exchange);

/* A request whose reply is given to a function. Zero it, and set `answered`. */
struct warden_query {
    struct hash_node by_id;
    enum request_type type;
    bool is_open;
    /* `result` is the reply's length or -errno. It owns `fd`, which may be -1. */
    void (*answered)(struct warden_query *query, long result, const void *reply, int fd);
};

/* For one that is not open. `fd` may be -1. */
void warden_query_send(struct warden_query *query, enum request_type type, const void *payload,
                       size_t len, int fd);
void warden_query_cancel(struct warden_query *query);
/*
 * For the end of the run: waits until it is no longer open. From then on all news is dropped but
 * the replies to this type of request, so that nothing else can end the run again.
 */
void warden_query_wait(const struct warden_query *query);

/*
 * Appends the host's /proc file of a guest to `out`. Until that has come, returns a wait and sets
 * the call's `lacks_answer`. A call reads a file once for each value of `reading`. With no current
 * call, this is warden_ask.
 */
MUST_CHECK int warden_read_proc(struct proc_file_request request, unsigned reading,
                                struct text *out);

/* A line for the user. The warden adds "cordon: " and makes control characters harmless. */
PRINTF(1, 2) void warden_notice(const char *format, ...);

/* The handler owns `fd`, which is -1 if the event carries none. */
typedef void event_handler(const struct message_header *header, const void *payload, size_t len,
                           int fd);
void warden_on_event(enum event_type type, event_handler *handler);
