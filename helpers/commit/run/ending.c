/*
 * What becomes of the changes when the run ends: --diff, --save-changes, --commit, --review and
 * volumes.
 *
 * First everything that must not be lost is put in a file with a name, and nothing is said, since
 * stderr may be full and the user's next step a SIGKILL. Only then is anything told or written.
 */
#include "helpers/commit/output/layer.h"
#include "helpers/commit/run/run.h"

#define LOST_SHOWN_MAX 100

static struct share *share_of(struct intake *intake)
{
    return intake->share.root >= 0 ? &intake->share : NULL;
}

static bool has_news(struct intake *intake)
{
    AUTO_TEXT struct text list = {0};

    review_list(share_of(intake), &intake->last, "", &list);
    return list.len || list.failed;
}

static bool is_committed(const struct intake *intake, const struct commit_ending *ending)
{
    if (intake->keeping == KEEP_IN_STEP)
        return true;
    if (intake->role == ROLE_VOLUME || intake->role == ROLE_ROOT)
        return intake->role == ROLE_VOLUME && intake->keeping != KEEP_IF_SMALL;
    return run.commit && !run.review && ending->succeeded && !ending->never_started;
}

/*
 * What --setup did before a program that never started is no reason to lose an earlier layer. Nor
 * is a run that was cut off with nothing to show, whose program may not have run an instruction.
 */
static bool is_saved(struct intake *intake, const struct commit_ending *ending)
{
    if (!run.save_changes || (intake->role != ROLE_WORKSPACE && intake->role != ROLE_ROOT))
        return false;
    if (ending->never_started)
        return !ending->layer_exists && has_news(intake);
    return ending->exited || !ending->layer_exists || has_news(intake);
}

static bool must_be_kept(const struct intake *intake)
{
    return intake->keeping == KEEP_IF_SMALL || run.commit || intake->reviews ||
           (run.save_changes && !intake->saves);
}

static void keep(struct intake *intake, enum kept_kind kind)
{
    intake->keep_error =
        intake->role == ROLE_ROOT
            ? store_with(&intake->journal, KEPT_LAYER, layer_of_root, NULL, &intake->last, NULL)
            : store_set(&intake->journal, kind, &intake->share, &intake->last, &intake->spool);
}

static void secure(struct intake *intake, const struct commit_ending *ending)
{
    if (!share_of(intake) && intake->role != ROLE_ROOT)
        intake->error = intake->error ?: intake->share.root;
    if (intake->error)
        return;
    if (share_of(intake))
        run_judge(intake, &intake->last, false);
    intake->commits = is_committed(intake, ending);
    intake->saves = is_saved(intake, ending);
    intake->reviews = run.review && intake->role != ROLE_VOLUME;
    if (intake->commits && !intake->share.in_step)
        keep(intake, KEPT_UNFINISHED);
    else if (!intake->commits && must_be_kept(intake) && has_news(intake))
        keep(intake, intake->keeping == KEEP_IF_SMALL ? KEPT_VOLUME : KEPT_UNWRITTEN);
}

int ending_secure(const struct commit_ending *ending)
{
    intakes_for_each(intake)
        if (intake->has_last)
            secure(intake, ending);
    return 0;
}

/* A commit says so itself. */
static void tell_hidden(const struct intake *intake)
{
    size_t count = 0;

    changes_for_each(change, &intake->last)
        if (change->fate == FATE_HIDDEN && ++count <= LOST_SHOWN_MAX)
            complain(0, "not saved: %s%s: it is hidden (--show)", intake->prefix, change->path);
}

/* Nobody asked for these, so they never fail the run. */
static void tell_of_volume(struct intake *intake)
{
    const char *path = intake->share.path;
    int error = intake->error ?: intake->keep_error;

    if (error)
        notice("threw away the changes to %s (%s); :rw would write them back", path,
               error == -EFBIG ? "over " KEEP_IF_SMALL_TEXT : strerror(-error));
    else if (*intake->journal.path)
        notice("the changes to %s are kept, and :rw would write them back: cordon apply %s %s",
               path, shell_word(intake->journal.path), shell_word(path));
    tell_hidden(intake);
    store_release(&intake->journal, true);
}

static void print_diff(struct intake *intake)
{
    AUTO_TEXT struct text list = {0};
    AUTO_BYTES char *lines = NULL;
    size_t len = 0;
    FILE *out = must_allocate(open_memstream(&lines, &len));

    review_list(share_of(intake), &intake->last, intake->prefix, &list);
    listing_print(fields_of(&list), out);
    if (fclose(out))
        len = 0;
    for (const char *at = lines, *end; at < lines + len; at = end + 1) {
        end = memrchr(at, '\n', MIN((size_t)(lines + len - at), MESSAGE_PAYLOAD_MAX));
        run_tell(COMMIT_LINES, 0, at, end + 1 - at);
    }
}

/* False if there is any. */
static bool tell_lost(const struct intake *intake)
{
    size_t count = 0;

    changes_for_each(change, &intake->last)
        if (change->fate == FATE_LOST && ++count <= LOST_SHOWN_MAX)
            complain_errno(change->error, "not saved: %s%s: the sandbox cannot read it",
                           intake->prefix, change->path);
    if (count > LOST_SHOWN_MAX)
        complain(0, "not saved: %zu changes in all", count);
    return !count;
}

static bool tell_kept(struct intake *intake)
{
    const char *kept = intake->journal.path;

    if (intake->keep_error)
        complain_errno(intake->keep_error, "cannot keep the changes to %s", intake->share.path);
    else if (*kept && intake->role == ROLE_ROOT)
        complain(0, "the layer is kept elsewhere: cordon run --layer %s", shell_word(kept));
    else
        store_tell(&intake->journal, &intake->share, "the changes were not written, and are kept");
    store_release(&intake->journal, true);
    return !intake->keep_error;
}

/* To keep a set as it came takes no memory, and `cordon apply` will judge it. */
void ending_keep_unjudged(void)
{
    intakes_for_each(intake) {
        bool is_whole =
            intake->has_last && !intake->reviews && (!intake->error || intake->error == -ENOMEM);

        if (is_whole && intake->spool.size && !*intake->journal.path && share_of(intake) &&
            !store_with(&intake->journal, KEPT_UNWRITTEN, NULL, &intake->share, NULL,
                        &intake->spool))
            tell_kept(intake);
    }
}

int ending_save(int fd)
{
    intakes_for_each(intake)
        if (intake->saves)
            return layer_save(fd, run.save_changes, share_of(intake), &intake->last);
    return -ENODATA;
}

/* All that comes before any host file is touched. False if something that was asked for failed. */
static bool conclude(struct intake *intake, int save_error)
{
    bool well = !intake->saves || !save_error;

    if (intake->error)
        return !complain_errno(intake->error, "cannot take the changes to %s", intake->share.path);
    if (run.diff && intake->role != ROLE_VOLUME)
        print_diff(intake);
    if (!well && !intake->commits && !*intake->journal.path)
        keep(intake, KEPT_UNWRITTEN);
    if (intake->commits && intake->keep_error)
        notice("cannot keep a copy of the changes while they are committed: %s",
               strerror(-intake->keep_error));
    if (intake->commits || intake->reviews)
        return well;
    tell_hidden(intake);
    if (run.commit || run.save_changes)
        return tell_lost(intake) & tell_kept(intake) & well;
    if (has_news(intake))
        run_tell(COMMIT_DROPPED, intake->number, NULL, 0);
    return true;
}

/* That of a linked worktree comes first, and decides for both. */
static bool commit_repository(void)
{
    struct intake *intake = intake_in_role(ROLE_REPOSITORY), *tree = intake_in_role(ROLE_WORKSPACE);

    if (!intake || !intake->commits)
        return true;
    intake->share.worktree = tree->commits ? &tree->share : NULL;
    intake->share.worktree_set = &tree->last;
    return commit_and_tell(&intake->share, &intake->last, intake->prefix, &intake->journal);
}

static bool commit_all(void)
{
    bool well = commit_repository();

    intakes_for_each(intake) {
        if (intake->commits && intake->role != ROLE_REPOSITORY)
            well &=
                commit_and_tell(&intake->share, &intake->last, intake->prefix, &intake->journal);
        intake->commits = false;
    }
    return well;
}

/* Other runs may be waiting for it, and a pager or a review can keep this one for long. */
static bool leave_home(void)
{
    bool well = true;

    intakes_for_each(intake) {
        if (intake->share.is_home && intake->commits) {
            well = commit_and_tell(&intake->share, &intake->last, intake->prefix, &intake->journal);
            intake->commits = intake->has_last = false;
        }
    }
    locks_end();
    return well;
}

int ending_finish(int save_error)
{
    bool well = leave_home();

    intakes_for_each(intake) {
        if (intake->has_last && intake->keeping == KEEP_IF_SMALL)
            tell_of_volume(intake);
        else if (intake->has_last)
            well &= conclude(intake, save_error);
        if (intake->error != -ENOMEM && !intake->reviews)
            spool_release(&intake->spool);
        store_tell(&intake->left, &intake->share, "what the last commit left is kept");
        store_release(&intake->left, true);
    }
    ending_keep_unjudged();
    return commit_all() && well ? 0 : -EIO;
}

/* The copy that was kept for the review makes way for the journal, once there is one. */
static void prepare_commit(struct intake *intake)
{
    struct kept earlier = intake->journal;

    intake->commits = true;
    keep(intake, KEPT_UNFINISHED);
    if (intake->keep_error)
        intake->journal = earlier;
    else
        store_release(&earlier, false);
}

bool ending_lacks_copy(const struct intake *intake)
{
    struct stat st;

    return intake->reviews &&
           (intake->keep_error ||
            (*intake->journal.path && fstat(intake->journal.lock, &st) == 0 && !st.st_nlink));
}

void ending_keep_again(struct intake *intake)
{
    if (!ending_lacks_copy(intake))
        return;
    store_release(&intake->journal, false);
    keep(intake, KEPT_UNWRITTEN);
}

static bool keep_reviewed(struct intake *intake)
{
    ending_keep_again(intake);
    tell_hidden(intake);
    return tell_lost(intake) & tell_kept(intake);
}

int ending_resume(enum review_verdict verdict)
{
    bool well = true;

    intakes_for_each(intake) {
        if (intake->reviews && verdict == REVIEW_WRITE)
            prepare_commit(intake);
        else if (intake->reviews && verdict == REVIEW_DISCARD)
            store_release(&intake->journal, false);
        else if (intake->reviews)
            well &= keep_reviewed(intake);
    }
    return commit_all() && well ? 0 : -EIO;
}
