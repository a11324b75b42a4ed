/*
 * The `diff` and `commit` requests of docs/live.md. They are served in turn, a share at a time: the
 * sentry sends each share's set, and cordon-commit gathers the reply.
 */
#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/live/connection.h"

static uint64_t serving; /* the id of the request, or 0 */
static bool commits;

static void serve_next(uint64_t after);
static share_listener advance;

static bool concerns(const struct share *share, bool is_commit)
{
    if (share->role == ROLE_VOLUME)
        return share->keeping == KEEP_AT_END && is_commit;
    return share->role != ROLE_ROOT;
}

static void fail(int error)
{
    struct connection *connection = connection_find(serving);

    if (connection)
        connection_fail(connection, error, NULL);
    serve_next(serving);
}

static void answer(const struct job *job, const struct request *reply)
{
    AUTO_TEXT struct text fields = {0};
    struct connection *connection = connection_find(serving);
    int error = reply->status ?: read_whole(job->fd, LIVE_REPLY_MAX, &fields);

    if (error || !connection || (error = connection_take_reply(connection, &fields)))
        return fail(error);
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
    job_submit((struct job){COMMIT_ANSWER, .fd = memfd_holding(NULL, 0), .done = answer});
    return 0;
}

static void advance(struct share *done, int error)
{
    if ((error = error ?: ask_after(done)))
        fail(error);
}

static void requested(const struct job *job, const struct request *reply)
{
    advance(NULL, reply->status);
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
    commits = connection_asks(next, "commit");
    job_submit((struct job){COMMIT_REQUEST,
                            .fd = memfd_holding(next->request.data, next->request.len),
                            .done = requested});
}

void changes_serve_client(struct connection *connection)
{
    shares_for_each(share)
        connection->awaits_changes |= concerns(share, connection_asks(connection, "commit"));
    if (!connection->awaits_changes)
        connection_fail(connection, -ENOENT,
                        "the sandbox has no workspace; start it with --workspace");
    else if (!serving)
        serve_next(connection->id - 1);
}
