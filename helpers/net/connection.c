#include "helpers/net/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "helpers/net/budget.h"
#include "helpers/net/dial.h"
#include "helpers/net/gate.h"
#include "helpers/net/opening.h"
#include "helpers/net/relay.h"

#define HELD_BYTES_MAX (16 * MIB) /* in the openings of all connections together */

struct connection {
    struct hash_node by_id;
    uint64_t id;
    struct question question;
    struct dial dial;

    /* While it is guarded. */
    int fd;
    struct relay *relay;
    char *opening; /* all that the client has said */
    size_t len, sent;
};

static struct hash_table connections;
static size_t held_bytes;

static struct connection *find(uint64_t id)
{
    hash_for_each_match(connection, &connections, hash_number(id), struct connection, by_id)
        if (connection->id == id)
            return connection;
    return NULL;
}

/* Frees the connection, and returns its socket, or -1. */
static int dissolve(struct connection *connection)
{
    int fd = connection->fd;

    gate_forget(&connection->question);
    dial_cancel(&connection->dial);
    if (connection->relay)
        relay_stop(connection->relay);
    hash_remove(&connections, &connection->by_id);
    held_bytes -= connection->len;
    slot_give_back();
    free(connection->opening);
    free(connection);
    return fd;
}

void connection_cancel(uint64_t id)
{
    struct connection *connection = find(id);
    int fd = connection ? dissolve(connection) : -1;
    if (fd >= 0)
        close(fd);
}

static void on_dialled(struct dial *dial, int result)
{
    struct connection *connection = container_of(dial, struct connection, dial);
    struct net_event event = {.kind = NET_CONNECTED};
    uint64_t id = connection->id;

    connection->fd = MAX(result, -1);
    if (result >= 0 && policy_checks_claims(gate_policy(), &dial->attempt)) {
        event.guarded = true;
        result = -ENOBUFS;
        connection->relay = relay_incoming(connection->fd, id, &result);
    } else if (result >= 0) {
        result = relay_for_sentry(dissolve(connection), id);
    }

    if (link_event(EVENT_NET, id, MIN(result, 0), &event, sizeof event, MAX(result, -1)) ||
        result < 0)
        connection_cancel(id);
    if (result >= 0)
        close(result);
}

static void on_answered(struct question *question, const char *refusal)
{
    struct dial *dial = &container_of(question, struct connection, question)->dial;

    dial->attempt.approved = !refusal;
    if (refusal)
        on_dialled(dial, gate_refuse(&dial->attempt, refusal));
    else
        dial_start(dial);
}

int connection_start(uint64_t id, const struct attempt *attempt)
{
    if (find(id))
        return -EINVAL;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection || !slot_take()) {
        free(connection);
        return -ENOBUFS;
    }

    connection->id = id;
    connection->fd = -1;
    connection->dial.attempt = *attempt;
    connection->dial.done = on_dialled;
    connection->dial.watch.fd = -1; /* it may be cancelled before it starts */
    connection->question.answered = on_answered;
    hash_insert(&connections, &connection->by_id, hash_number(id));
    if (gate_must_ask(attempt))
        gate_ask(&connection->question, attempt);
    else
        dial_start(&connection->dial);
    return 0;
}

static int hold(struct connection *connection, const void *bytes, size_t len)
{
    char *grown = held_bytes + len <= HELD_BYTES_MAX
                      ? realloc(connection->opening, connection->len + len + 1)
                      : NULL;
    if (!grown)
        return -ENOBUFS;
    memcpy(grown + connection->len, bytes, len);
    connection->opening = grown;
    connection->len += len;
    held_bytes += len;
    return 0;
}

/*
 * The warden itself sends what it has judged, or the sentry could send something else. A new socket
 * has room for OPENING_MAX; if it does not take it all, the connection fails.
 */
static int release(struct connection *connection)
{
    size_t len = connection->len - connection->sent;

    if (len && send(connection->fd, connection->opening + connection->sent, len,
                    MSG_DONTWAIT | MSG_NOSIGNAL) != (ssize_t)len)
        return -ECONNRESET;
    rate_spend(len);
    connection->sent += len;
    return 0;
}

/* 1 if the connection may be handed over, 0 if it is too early to say, or -errno. */
static int judge(struct connection *connection, bool last)
{
    struct attempt attempt = connection->dial.attempt;
    struct claims claims;

    enum opening_kind kind = opening_parse(connection->opening, connection->len, last, &claims);
    if (kind == OPENING_MALFORMED)
        return gate_refuse(&attempt, "the server name in its TLS or HTTP request cannot be read");
    if (kind == OPENING_INCOMPLETE)
        return 0;
    for (size_t i = 0; i < claims.count; i++) {
        attempt.claim = claims.names[i];
        int error = gate_check(&attempt);
        if (error)
            return error;
    }
    return release(connection) ?: kind == OPENING_COMPLETE;
}

void connection_opening(const struct request *request, const struct net_request *header)
{
    struct connection *connection = find(header->id);
    if (!connection || !connection->relay) {
        link_reply(request, -ENOTCONN, NULL, 0, -1);
        return;
    }

    uint32_t taken = MIN(request->len - sizeof *header, OPENING_MAX - connection->len);
    int fd = -1;
    int result = hold(connection, header + 1, taken) ?: judge(connection, header->last);
    if (result > 0)
        result = fd = relay_for_sentry(dissolve(connection), header->id);
    if (result < 0)
        connection_cancel(header->id);
    link_reply(request, MIN(result, 0), &taken, sizeof taken, MAX(fd, -1));
    if (fd >= 0)
        close(fd);
}
