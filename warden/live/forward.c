#include "warden/live/connection.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "warden/services/plan.h"
#include "warden/services/services.h"

static int send_piece(uint64_t id, enum live_step step, const char *bytes, size_t len, int fd)
{
    static struct live_piece piece;

    piece.step = step;
    memcpy(piece.bytes, bytes, len);
    return link_event(EVENT_LIVE, id, fd >= 0, &piece, offsetof(struct live_piece, bytes) + len,
                      fd);
}

/* The first pieces each carry one of `fds`. */
static int send_request(uint64_t id, struct fields rest, const int *fds, size_t fd_count)
{
    int error = 0;

    for (size_t i = 0; !error && (rest.len || i < fd_count); i++) {
        size_t len = MIN(rest.len, sizeof((struct live_piece *)NULL)->bytes);
        bool last = len == rest.len && i + 1 >= fd_count;
        error = send_piece(id, last ? LIVE_LAST : LIVE_MORE, rest.data, len,
                           i < fd_count ? fds[i] : -1);
        rest = (struct fields){rest.data + len, rest.len - len};
    }
    return error;
}

static void cancel(struct connection *connection)
{
    send_piece(connection->id, LIVE_CANCEL, "", 0, -1);
}

static void fail(struct connection *connection, int error)
{
    cancel(connection);
    connection_fail(connection, error, NULL);
}

/* A descriptor cannot be taken back, so the sentry gets nothing but one way through a pipe. */
static int keep_only_pipes(struct connection *connection)
{
    for (size_t i = 0; i < connection->fd_count; i++) {
        int end = reopen_pipe(connection->fds[i]);
        if (end < 0)
            return end;
        close(connection->fds[i]);
        connection->fds[i] = end;
    }
    return 0;
}

void forward_request(struct connection *connection)
{
    int error = keep_only_pipes(connection);
    if (error) {
        const char *why = error == -EINVAL ? "a sandbox is given no descriptor but a pipe" : NULL;
        return connection_fail(connection, error, why);
    }
    struct fields request = plan.conceal ? plan.conceal(connection->request) : connection->request;
    error = send_request(connection->id, request, connection->fds, connection->fd_count);
    connection_close_fds(connection);
    if (error)
        return fail(connection, error);
    connection->abandoned = cancel;
    connection->replies_due = 2;
}

/* However many clients are waiting, the sentry sends one reply at a time. */
void forward_reply(const struct request *request)
{
    static struct text gathered;
    const struct live_piece *piece = request->payload;

    if (!request->len)
        return;
    size_t len = request->len - offsetof(struct live_piece, bytes);
    gathered.failed |= gathered.len + len > LIVE_REPLY_MAX;
    text_append(&gathered, piece->bytes, len);
    if (piece->step == LIVE_MORE)
        return;

    struct connection *connection = connection_find(request->id);
    if (connection && connection->replies_due) {
        int error = connection_take_reply(connection, &gathered);

        if (error)
            fail(connection, error);
        else if (--connection->replies_due && piece->step == LIVE_INTERIM)
            connection_reply_interim(connection);
        else
            connection_reply(connection);
    }
    text_release(&gathered);
}
