/*
 * The helper's part in --review. The changes are kept before any of this, and stay so until the
 * verdict is carried out. To look at a set alters it, and the host's files may change while the
 * user reads, so each look, and the commit, begins again from the set as it came.
 */
#include "helpers/commit/output/summary.h"
#include "helpers/commit/repository/repository.h"
#include "helpers/commit/run/run.h"

/* The workspace's, and then that of its repository if it is a linked worktree. */
static struct summary summaries[2];
static size_t patched_shares, patched_files; /* how far the patch has got */
static bool is_moot; /* to write them would change nothing, as after `git status` */

#define summaries_for_each(at)                                                                     \
    for (struct summary *at = summaries; (at) < summaries + ARRAY_SIZE(summaries); (at)++)

static int begin_again(void)
{
    summaries_for_each(summary) summary_release(summary);
    patched_shares = patched_files = 0;
    intakes_for_each(intake) {
        if (!intake->reviews || intake->spool.fd < 0)
            continue;
        change_set_release(&intake->last);

        int error = change_set_load(&intake->last, intake->spool.fd);

        if (error)
            return complain_errno(error, "cannot read the changes to %s", intake->share.path);
        run_judge(intake, &intake->last, false);
    }
    return 0;
}

static int rehearse(struct intake *intake, struct summary *summary)
{
    if (!intake || !intake->reviews)
        return 0;
    *summary = (struct summary){&intake->share, &intake->last, intake->prefix,
                                .is_repository = intake->role == ROLE_REPOSITORY};
    return repositories_rehearse(&intake->share, &intake->last, &summary->commits)
               ?: summary_make(summary);
}

static int look(void)
{
    return begin_again()
               ?: rehearse(intake_in_role(ROLE_WORKSPACE), &summaries[0])
               ?: rehearse(intake_in_role(ROLE_REPOSITORY), &summaries[1]);
}

static void add_unkept(struct text *out)
{
    intakes_for_each(intake) {
        if (!ending_lacks_copy(intake))
            continue;

        int error = begin_again();

        if (!error)
            ending_keep_again(intake);
        if ((error = error ?: intake->keep_error))
            text_printf(out, "  there is no copy of them on disk: %s\n", strerror(-error));
    }
}

static int add_more_patch(struct text *out)
{
    while (!out->len && patched_shares < ARRAY_SIZE(summaries)) {
        const struct summary *summary = &summaries[patched_shares];
        long done = patched_files == summary->count
                        ? 0
                        : patch_some(summary->share, summary->files + patched_files,
                                     summary->count - patched_files, out);

        if (done < 0)
            return (int)done;
        patched_files = done ? patched_files + done : 0;
        patched_shares += !done;
    }
    return 0;
}

int review_show(enum review_text what, int fd)
{
    AUTO_TEXT struct text text = {0};
    int error = what == REVIEW_MORE || what == REVIEW_UNKEPT ? 0 : look();

    if (error)
        return error;
    if (what == REVIEW_SUMMARY)
        summaries_for_each(summary) text_printf(&text, "%s", summary->overview.data ?: "");
    else if (what == REVIEW_UNKEPT)
        add_unkept(&text);
    else if (what == REVIEW_LIST)
        summaries_for_each(summary) summary_list(summary, &text);
    else
        error = add_more_patch(&text);
    if (what == REVIEW_SUMMARY)
        is_moot = !text.len && !text.failed;
    if (what == REVIEW_LIST)
        patched_shares = ARRAY_SIZE(summaries);
    if (error || text.failed || !text.len)
        return error ?: text.failed ? -ENOMEM : -ENODATA;
    return pwrite(fd, text.data, text.len, 0) == (ssize_t)text.len ? 0 : -ENOMEM;
}

int review_decide(enum review_verdict verdict)
{
    if (is_moot || verdict == REVIEW_DISCARD)
        return ending_resume(REVIEW_DISCARD);

    int error = begin_again();

    return ending_resume(error ? REVIEW_KEEP : verdict) ?: error;
}
