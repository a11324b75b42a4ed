/* The work of a live sandbox's `diff` and `commit` requests (docs/live.md), a share at a time. */
#include "helpers/commit/repository/repository.h"
#include "helpers/commit/run/run.h"

static struct text asked, reply;
static struct change_set preview;

int live_request(int fd)
{
    text_release(&asked);
    text_release(&reply);

    int error = read_whole(fd, SIZE_MAX, &asked);

    run.release.count = run.standing;
    fields_for_each(glob, fields_of(&asked), "release")
        words_add(&run.release, glob);
    return error;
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

/* What is left stays in the sandbox, and so is in the next set, which replaces this one. */
int live_write(struct intake *intake, struct change_set *set)
{
    struct share *share = &intake->share;

    if (intake->role == ROLE_REPOSITORY) {
        share->worktree = &intake_in_role(ROLE_WORKSPACE)->share;
        share->worktree_set = &preview;
    }
    if (store_set(&intake->journal, KEPT_UNFINISHED, share, set, NULL))
        notice("cannot keep a copy of the changes while they are committed");

    int error = repositories_commit(share, set);

    share->worktree = NULL;
    store_release(&intake->left, false);
    if (!run.commit && intake->role != ROLE_VOLUME &&
        store_set(&intake->left, KEPT_UNWRITTEN, share, set, NULL))
        notice("cannot keep what was not written");
    store_release(&intake->journal, false);
    review_commit(set, intake->prefix, &reply);
    return error;
}
