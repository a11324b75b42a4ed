/* The warden's end of a client's connection: one request in, and its replies out. Never blocks. */
#pragma once

#include "abi/warden/live.h"
#include "base/fields.h"
#include "base/loop.h"
#include "warden/services/link.h"

struct connection {
    struct list link;      /* on `connections` */
    uint64_t id;           /* requests are numbered from 1, as they become whole */
    struct fields request; /* empty until it is whole */
    int fds[LIVE_FDS_MAX];
    size_t fd_count;
    /* For whoever serves it. */
    void (*abandoned)(struct connection *connection); /* as it is freed, unless it was answered */
    struct text reply;
    unsigned replies_due; /* from the sentry, at most */
    bool awaits_changes;
    bool answered; /* its last reply is on the way */

    /* Private. */
    struct watch watch;
    struct text input, output;
    size_t sent;
};

extern struct list connections;

/* Is the other end of this socket the same user? Each side checks. */
bool peer_is_owner(int socket);

/* Takes over the listening socket, and passes each request of this version to `serve`. */
MUST_CHECK int connections_start(int socket, void (*serve)(struct connection *connection));
struct connection *connection_find(uint64_t id); /* NULL if it has gone, or been answered */
bool connection_asks(const struct connection *connection, const char *op);
/* The descriptor that the field `key` names, which stays the connection's; or -1. */
int connection_fd(const struct connection *connection, const char *key);
void connection_close_fds(struct connection *connection);

/* Moves fields that are not the warden's own into `reply`. 0, or -errno if they are no reply. */
MUST_CHECK int connection_take_reply(struct connection *connection, struct text *fields);
/* Each sends `reply` and empties it. The last two may free the connection. */
void connection_reply_interim(struct connection *connection);
void connection_reply(struct connection *connection);
void connection_fail(struct connection *connection, int error, const char *message); /* or NULL */

/* These pass clients' requests to the sentry and its replies back, by abi/warden/live.h. */
void forward_request(struct connection *connection);
void forward_reply(const struct request *request);
