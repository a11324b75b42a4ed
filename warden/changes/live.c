/* The `diff` and `commit` requests of docs/live.md. They are served in turn, a share at a time. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "warden/changes/changes.h"
#include "warden/changes/commit.h"
#include "warden/changes/guard.h"
#include "warden/changes/patch.h"
#include "warden/changes/share.h"
#include "warden/live/connection.h"
#include "warden/message.h"

static uint64_t serving; /* the id of the request, or 0 */
static struct text reply;

static void serve_next(uint64_t after);

static bool is_op(const struct connection *connection, const char *op)
{
    return strcmp(fields_get(connection->request, "op") ?: "", op) == 0;
}

static bool concerns(const struct connection *connection, const struct share *share)
{
    if (share->role == ROLE_VOLUME)
        return share->keeping == KEEP_AT_END && is_op(connection, "commit");
    return share->role != ROLE_ROOT;
}

/* Judges again what is held back, for each glob that the request releases. */
static int release(struct site *site, struct change_set *set, struct fields request)
{
    struct globs standing = site->release;
    int error = 0;

    fields_for_each(glob, request, "release") {
        site->release = (struct globs){&glob, 1};
        error = error ?: guard_judge_again(site, set);
    }
    site->release = standing;
    return error;
}

/* The sandbox keeps what is left. The journal is for a warden that is killed, and it with it. */
static int commit(struct share *share, struct change_set *set, struct fields request)
{
    int error = release(&share->site, set, request);

    if (!error && store_journal(&share->journal, &share->site, set))
        notice("cannot keep a copy of the changes while they are committed");
    error = error ?: commit_run(&share->site, set);
    store_release(&share->journal, false);
    review_commit(set, share->prefix, &reply);
    return error;
}

static bool received(struct share *share, struct change_set *set, int error);

/* Asks for the next share after `done` that the request is about, or else answers it. */
static void advance(const struct share *done, int error)
{
    struct connection *connection = connection_find(serving);

    shares_for_each(share)
        if (connection && !error && (!done || share->number > done->number) &&
            concerns(connection, share) && !(error = share_ask(share, received)))
            return;

    uint64_t served = serving;

    if (!error && (reply.failed || reply.len > LIVE_REPLY_MAX))
        error = -EMSGSIZE;
    if (connection && error) {
        connection_fail(connection, error, NULL);
    } else if (connection) {
        connection->reply = reply;
        reply = (struct text){0};
        connection_reply(connection);
    }
    text_release(&reply);
    serve_next(served);
}

static bool received(struct share *share, struct change_set *set, int error)
{
    const struct connection *connection = connection_find(serving);
    bool commits = connection && !error && is_op(connection, "commit");

    if (commits) {
        error = commit(share, set, connection->request);
    } else if (connection && !error) {
        if (share->role == ROLE_WORKSPACE && fields_number(connection->request, "patch", 0))
            error = patch_add(&share->site, set, &reply);
        review_list(&share->site, set, share->prefix, &reply);
    }
    advance(share, error);
    return commits && !error;
}

static void serve_next(uint64_t after)
{
    serving = 0;
    list_for_each(connection, &connections, struct connection, link)
        if (connection->id > after && (!serving || connection->id < serving) &&
            connection->awaits_changes)
            serving = connection->id;
    if (serving)
        advance(NULL, 0);
}

void changes_serve_client(struct connection *connection)
{
    shares_for_each(share)
        connection->awaits_changes |= concerns(connection, share);
    if (!connection->awaits_changes)
        connection_fail(connection, -ENOENT,
                        "the sandbox has no workspace; start it with --workspace");
    else if (!serving)
        serve_next(connection->id - 1);
}
