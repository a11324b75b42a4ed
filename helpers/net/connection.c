#include "helpers/net/connection.h"

#include <errno.h>

#include "base/hash.h"
#include "base/host/descriptor.h"
#include "helpers/net/budget.h"
#include "helpers/net/check.h"
#include "helpers/net/dial.h"
#include "helpers/net/handover.h"
#include "helpers/net/relay.h"
#include "helpers/net/warden.h"

#define HELD_BYTES_MAX (16 * MIB) /* in the openings of all connections together */

struct connection {
    struct hash_node by_id;
    uint64_t id;
    bool asking; /* the user, through the warden */
    struct dial dial;

    /* While it is guarded. */
    int fd;
    struct relay *relay;
    struct text opening; /* all that the client has said */
    size_t sent;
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

static int call_about(const struct connection *connection, enum net_call call)
{
    struct net_report report = {connection->dial.attempt, .connection = connection->id};
    return warden_call(call, &report, sizeof report);
}

/* Frees the connection, and returns its socket, or -1. */
static int dissolve(struct connection *connection)
{
    int fd = connection->fd;

    if (connection->asking)
        call_about(connection, CALL_WITHDRAW);
    dial_cancel(&connection->dial);
    if (connection->relay)
        relay_stop(connection->relay);
    hash_remove(&connections, &connection->by_id);
    held_bytes -= connection->opening.len;
    slot_give_back();
    text_release(&connection->opening);
    free(connection);
    return fd;
}

static void cancel(uint64_t id)
{
    struct connection *connection = find(id);
    fd_close_at(&(int){connection ? dissolve(connection) : -1});
}

static void on_dialled(struct dial *dial, int result)
{
    struct connection *connection = container_of(dial, struct connection, dial);
    struct net_event event = {.kind = NET_CONNECTED};
    uint64_t id = connection->id;

    connection->fd = MAX(result, -1);
    if (result >= 0 && policy_checks_claims(&rules, &dial->attempt)) {
        event.guarded = true;
        result = -ENOBUFS;
        connection->relay = relay_incoming(connection->fd, id, &result);
    } else if (result >= 0) {
        result = relay_for_sentry(dissolve(connection), id);
    }

    if (result < 0)
        cancel(id);
    warden_event(id, MIN(result, 0), &event, MAX(result, -1));
}

/* By now the sentry may have given the id to a connection that the user was not asked about. */
void connection_answered(const struct net_report *question, int error)
{
    struct connection *connection = find(question->connection);
    struct dial *dial = connection && connection->asking ? &connection->dial : NULL;

    if (question->attempt.kind == ATTEMPT_HTTP)
        return handover_answer(question, error);
    if (!dial || strcmp(dial->attempt.name, question->attempt.name) != 0 ||
        !endpoint_equal(dial->attempt.to, question->attempt.to))
        return;
    connection->asking = false;
    dial->attempt.approved = !error;
    if (error)
        on_dialled(dial, error);
    else
        dial_start(dial);
}

int connection_start(uint64_t id, const struct attempt *attempt)
{
    if (find(id))
        return -EINVAL;
    struct connection *connection = malloc(sizeof *connection);
    if (!connection || !slot_take()) {
        free(connection);
        return -ENOBUFS;
    }

    *connection =
        (struct connection){.id = id, .dial = {*attempt, on_dialled, .watch.fd = -1}, .fd = -1};
    hash_insert(&connections, &connection->by_id, hash_number(id));
    if (!check_must_ask(attempt)) {
        dial_start(&connection->dial);
        return 0;
    }
    int error = call_about(connection, CALL_ASK);
    connection->asking = !error;
    if (error)
        cancel(id);
    return error;
}

static int hold(struct connection *connection, const void *bytes, size_t len)
{
    if (connection->opening.len + len > OPENING_MAX || held_bytes + len > HELD_BYTES_MAX)
        return -ENOBUFS;
    held_bytes -= connection->opening.len;
    text_append(&connection->opening, bytes, len);
    held_bytes += connection->opening.len;
    return connection->opening.failed ? -ENOBUFS : 0;
}

/*
 * The helper itself sends what it has judged, or the sentry could send something else. A new socket
 * has room for OPENING_MAX; if it does not take it all, the connection fails.
 */
static int release(struct connection *connection)
{
    size_t len = connection->opening.len - connection->sent;

    if (len && send(connection->fd, connection->opening.data + connection->sent, len,
                    MSG_DONTWAIT | MSG_NOSIGNAL) != (ssize_t)len)
        return -ECONNRESET;
    rate_spend(len);
    connection->sent += len;
    return 0;
}

/* Returns the course, having sent what that lets it send; or -errno. */
static int judge(struct connection *connection, bool last)
{
    int course = check_opening(&connection->dial.attempt, connection->opening.data,
                               connection->opening.len, last, &(struct claims){0});

    return course == COURSE_PROBE || course == COURSE_PASS ? release(connection) ?: course : course;
}

/* Frees the connection, and returns what the sentry gets for it, or -errno. */
static int hand_over(struct connection *connection, enum course course)
{
    const struct http_handover handover = {connection->dial.attempt, connection->sent};
    AUTO_TEXT struct text opening = connection->opening;
    uint64_t id = connection->id;

    connection->opening.data = NULL;
    int fd = relay_for_sentry(dissolve(connection), id);
    return course == COURSE_READ ? handover_connection(id, fd, &opening, &handover) : fd;
}

int connection_opening(uint64_t id, const void *bytes, size_t len, bool last, int *fd)
{
    struct connection *connection = find(id);
    if (!connection || !connection->relay)
        return -ENOTCONN;

    int result = hold(connection, bytes, len) ?: judge(connection, last);
    if (result >= COURSE_PASS)
        result = *fd = hand_over(connection, result);
    if (result < 0)
        cancel(id);
    return MIN(result, 0);
}

/* What was held back for want of more is judged, and sent if it passes. */
void connection_close(uint64_t id)
{
    struct connection *connection = find(id);

    if (connection && connection->sent < connection->opening.len)
        judge(connection, true);
    cancel(id);
}
