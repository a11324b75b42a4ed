/*
 * The `diff` and `commit` requests of docs/live.md. They are served in turn, a share at a time: the
 * sentry sends each share's set, and cordon-commit gathers the reply.
 */
#include <string.h>

#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/live/connection.h"

static uint64_t serving; /* the id of the request, or 0 */
static bool commits;

static void serve_next(uint64_t after);
static share_listener advance;

static bool asks_to_commit(const struct connection *connection)
{
    return strcmp(fields_get(connection->request, "op") ?: "", "commit") == 0;
}

static bool concerns(const struct share *share, bool is_commit)
{
    if (share->role == ROLE_VOLUME)
        return share->keeping == KEEP_AT_END && is_commit;
    return share->role != ROLE_ROOT;
}

static int read_reply(int fd, struct text *reply)
{
    int error = read_whole(fd, LIVE_REPLY_MAX, reply);

    /* An empty field would end the reply, and what followed would be taken for another. */
    if (!error && reply->len &&
        (reply->data[reply->len - 1] || fields_message_length(reply->data, reply->len, 0) >= 0))
        error = -EBADMSG;
    if (error)
        text_release(reply);
    return error;
}

/* `job` is NULL if there is an error. */
static void answer(const struct job *job, int error)
{
    struct connection *connection = connection_find(serving);

    if (connection && (error = error ?: read_reply(job->fd, &connection->reply)))
        connection_fail(connection, error, NULL);
    else if (connection)
        connection_reply(connection);
    serve_next(serving);
}

/* A linked worktree's changes are asked for twice: to commit its repository by, and to write. */
static int ask_after(const struct share *done)
{
    struct share *repository = commits ? share_in_role(ROLE_REPOSITORY) : NULL;

    if (repository && done == repository)
        return share_ask(share_in_role(ROLE_WORKSPACE), COMMIT_WRITE, advance);
    if (repository && done && done->role == ROLE_WORKSPACE && done->purpose == COMMIT_WRITE)
        done = repository;
    shares_for_each(share) {
        bool is_linked = repository && share->role == ROLE_WORKSPACE;

        if ((!done || share->number > done->number) && concerns(share, commits))
            return share_ask(share,
                             is_linked ? COMMIT_PREVIEW
                             : commits ? COMMIT_WRITE
                                       : COMMIT_DIFF,
                             advance);
    }

    int fd = memfd_holding(NULL, 0);

    return fd < 0 ? fd : job_submit((struct job){COMMIT_ANSWER, .fd = fd, .done = answer});
}

static void advance(struct share *done, int error)
{
    if ((error = error ?: ask_after(done)))
        answer(NULL, error);
}

static void requested(const struct job *job, int error)
{
    advance(NULL, error);
}

static void serve_next(uint64_t after)
{
    const struct connection *next = NULL;

    list_for_each(connection, &connections, struct connection, link)
        if (connection->id > after && (!next || connection->id < next->id) &&
            connection->awaits_changes)
            next = connection;
    serving = next ? next->id : 0;
    if (!next)
        return;
    commits = asks_to_commit(next);

    int fd = memfd_holding(next->request.data, next->request.len);
    int error = fd < 0 ? fd : job_submit((struct job){COMMIT_REQUEST, .fd = fd, .done = requested});

    if (error)
        answer(NULL, error);
}

void changes_serve_client(struct connection *connection)
{
    shares_for_each(share)
        connection->awaits_changes |= concerns(share, asks_to_commit(connection));
    if (!connection->awaits_changes)
        connection_fail(connection, -ENOENT,
                        "the sandbox has no workspace; start it with --workspace");
    else if (!serving)
        serve_next(connection->id - 1);
}
