/* The work of a live sandbox's `diff` and `commit` requests (docs/live.md), a share at a time. */
#include <errno.h>

#include "base/host/message.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/output/patch.h"
#include "helpers/commit/repository/repository.h"
#include "helpers/commit/run/run.h"

static struct text asked, reply;
static struct change_set preview;

int live_request(int fd)
{
    text_release(&asked);
    text_release(&reply);
    return read_whole(fd, SIZE_MAX, &asked);
}

int live_answer(int fd)
{
    bool whole = !reply.failed && pwrite(fd, reply.data, reply.len, 0) == (ssize_t)reply.len;

    text_release(&reply);
    change_set_release(&preview);
    return whole ? 0 : -EMSGSIZE;
}

int live_diff(struct intake *intake, struct change_set *set)
{
    int error = repositories_review(&intake->share, set);

    if (!error && intake->role == ROLE_WORKSPACE && fields_number(fields_of(&asked), "patch", 0))
        error = patch_add(&intake->share, set, &reply);
    review_list(&intake->share, set, intake->prefix, &reply);
    return error ?: -ENODATA;
}

int live_preview(struct change_set *set)
{
    change_set_release(&preview);
    preview = *set;
    *set = (struct change_set){0};
    return -ENODATA;
}

/* Adds the request's globs to what the share releases, and judges again what is held back. */
static int release(struct share *share, struct change_set *set, struct fields request)
{
    struct globs standing = share->release;
    size_t count = standing.count;

    fields_for_each(glob, request, "release")
        count++;

    const char **all = calloc(count + 1, sizeof *all);

    share->release = (struct globs){all, 0};
    if (!all)
        return -ENOMEM;
    for (size_t i = 0; i < standing.count; i++)
        all[share->release.count++] = standing.items[i];
    fields_for_each(glob, request, "release")
        all[share->release.count++] = glob;
    return count > standing.count ? guard_judge_again(share, set) : 0;
}

static void release_no_more(struct share *share, struct globs standing)
{
    free((void *)share->release.items);
    share->release = standing;
}

/* The sandbox keeps what is left. The journal is for a run that is killed. */
static int commit(struct intake *intake, struct change_set *set, struct fields request)
{
    struct globs standing = intake->share.release;
    int error = release(&intake->share, set, request);

    if (!error && store_journal(&intake->journal, &intake->share, set))
        notice("cannot keep a copy of the changes while they are committed");
    error = error ?: repositories_commit(&intake->share, set);
    store_release(&intake->journal, false);
    review_commit(set, intake->prefix, &reply);
    release_no_more(&intake->share, standing);
    return error;
}

static int commit_repository(struct intake *intake, struct change_set *set, struct fields request)
{
    struct share *tree = &intake_in_role(ROLE_WORKSPACE)->share;
    struct globs standing = tree->release;

    intake->share.worktree = tree;
    intake->share.worktree_set = &preview;

    int error = release(tree, &preview, request) ?: commit(intake, set, request);

    intake->share.worktree = NULL;
    release_no_more(tree, standing);
    return error;
}

int live_write(struct intake *intake, struct change_set *set)
{
    return intake->role == ROLE_REPOSITORY ? commit_repository(intake, set, fields_of(&asked))
                                           : commit(intake, set, fields_of(&asked));
}
