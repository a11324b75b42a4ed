/* The `diff` and `commit` requests of docs/live.md. They are served in turn, a share at a time. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/host/message.h"
#include "helpers/commit/commit.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/patch.h"
#include "helpers/commit/repository/repository.h"
#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/live/connection.h"

static uint64_t serving; /* the id of the request, or 0 */
static struct text reply;

/* A linked worktree's changes are asked for twice: to commit its repository by, and to write. */
static struct change_set preview;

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

/* Adds the request's globs to what the site releases, and judges again what is held back. */
static int release(struct site *site, struct change_set *set, struct fields request)
{
    struct globs standing = site->release;
    size_t count = standing.count;

    fields_for_each(glob, request, "release")
        count++;

    const char **all = calloc(count + 1, sizeof *all);

    site->release = (struct globs){all, 0};
    if (!all)
        return -ENOMEM;
    for (size_t i = 0; i < standing.count; i++)
        all[site->release.count++] = standing.items[i];
    fields_for_each(glob, request, "release")
        all[site->release.count++] = glob;
    return count > standing.count ? guard_judge_again(site, set) : 0;
}

static void release_no_more(struct site *site, struct globs standing)
{
    free((void *)site->release.items);
    site->release = standing;
}

/* The sandbox keeps what is left. The journal is for a warden that is killed, and it with it. */
static int commit(struct share *share, struct change_set *set, struct fields request)
{
    struct globs standing = share->site.release;
    int error = release(&share->site, set, request);

    if (!error && store_journal(&share->journal, &share->site, set))
        notice("cannot keep a copy of the changes while they are committed");
    error = error ?: commit_run(&share->site, set);
    store_release(&share->journal, false);
    review_commit(set, share->prefix, &reply);
    release_no_more(&share->site, standing);
    return error;
}

static int commit_repository(struct share *share, struct change_set *set, struct fields request)
{
    struct site *tree = &share_in_role(ROLE_WORKSPACE)->site;
    struct globs standing = tree->release;

    share->site.worktree = tree;
    share->site.worktree_set = &preview;

    int error = release(tree, &preview, request) ?: commit(share, set, request);

    share->site.worktree = NULL;
    release_no_more(tree, standing);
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
    change_set_release(&preview);
    serve_next(served);
}

static bool received(struct share *share, struct change_set *set, int error)
{
    const struct connection *connection = connection_find(serving);
    bool commits = connection && !error && is_op(connection, "commit");
    struct share *repository = share_in_role(ROLE_REPOSITORY);
    bool is_linked = commits && repository && share->role == ROLE_WORKSPACE;

    if (is_linked && !preview.bytes) {
        preview = *set;
        *set = (struct change_set){0};
        advance(share, 0);
        return false;
    }
    if (commits && share == repository) {
        error = commit_repository(share, set, connection->request);

        int unasked = error ?: share_ask(share_in_role(ROLE_WORKSPACE), received);

        if (unasked)
            advance(share, unasked);
        return !error;
    }
    if (commits) {
        error = commit(share, set, connection->request);
    } else if (connection && !error) {
        error = repositories_review(&share->site, set);
        if (!error && share->role == ROLE_WORKSPACE &&
            fields_number(connection->request, "patch", 0))
            error = patch_add(&share->site, set, &reply);
        review_list(&share->site, set, share->prefix, &reply);
    }
    advance(is_linked ? repository : share, error);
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
