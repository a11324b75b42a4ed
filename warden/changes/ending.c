/*
 * What becomes of the changes when the run ends: --diff, --save-changes, --commit and volumes.
 *
 * First everything that must not be lost is put in a file with a name, and nothing is said, since
 * stderr may be full and the user's next step a SIGKILL. Only then is anything told or written.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/host/message.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/layer.h"
#include "warden/changes/changes.h"
#include "warden/changes/share.h"

#define LOST_SHOWN_MAX 100

static const struct options *options;
static struct layer_file layer;

int ending_prepare(const struct options *given)
{
    options = given;
    return options->save_changes ? layer_file_open(&layer, options->save_changes) : 0;
}

static struct site *site_of(struct share *share)
{
    return share->has_site ? &share->site : NULL;
}

static bool has_news(struct share *share)
{
    AUTO_TEXT struct text list = {0};

    review_list(site_of(share), &share->last, "", &list);
    return list.len || list.failed;
}

static bool is_committed(const struct share *share, const struct ending *ending)
{
    if (share->role == ROLE_VOLUME || share->role == ROLE_ROOT)
        return share->role == ROLE_VOLUME && share->keeping != KEEP_IF_SMALL;
    return options->commit && ending->outcome == OUTCOME_EXITED && ending->status == 0 &&
           !ending->never_started;
}

/*
 * What --setup did before a program that never started is no reason to lose an earlier layer. Nor
 * is a run that was cut off with nothing to show, whose program may not have run an instruction.
 */
static bool is_saved(struct share *share, const struct ending *ending)
{
    if (!options->save_changes || (share->role != ROLE_WORKSPACE && share->role != ROLE_ROOT))
        return false;
    if (ending->never_started)
        return !layer_file_exists(&layer) && has_news(share);
    return ending->outcome == OUTCOME_EXITED || !layer_file_exists(&layer) || has_news(share);
}

static bool must_be_kept(const struct share *share)
{
    return share->keeping == KEEP_IF_SMALL || options->commit ||
           (options->save_changes && !share->saves);
}

static void keep(struct share *share, enum kept_kind kind)
{
    share->keep_error = share->role == ROLE_ROOT ? layer_keep(&share->journal, &share->last)
                                                 : store_set(&share->journal, kind, &share->site,
                                                             &share->last, &share->spool);
}

static void secure(struct share *share, const struct ending *ending)
{
    if (!share->error && share->keeping == KEEP_IF_SMALL)
        share->error = share_open_site(share);
    if (!share->error && share->has_site)
        share->error = guard_judge(&share->site, &share->last);
    if (share->error)
        return;
    share->commits = is_committed(share, ending);
    share->saves = is_saved(share, ending);
    if (share->commits && !share->site.in_step)
        keep(share, KEPT_UNFINISHED);
    else if (!share->commits && must_be_kept(share) && has_news(share))
        keep(share, share->keeping == KEEP_IF_SMALL ? KEPT_VOLUME : KEPT_UNWRITTEN);
}

void changes_secure(const struct ending *ending)
{
    shares_for_each(share)
        if (share->end == END_SENT)
            secure(share, ending);
}

static void tell_dropped(const struct share *share)
{
    if (share->role == ROLE_ROOT)
        return;
    notice("threw away the changes to %s; %s would write them back", share->site.path,
           share->role == ROLE_VOLUME ? ":rw"
           : options_live(options)    ? "cordon commit"
                                      : "--commit");
}

/* A commit says so itself. */
static void tell_hidden(const struct share *share)
{
    size_t count = 0;

    changes_for_each(change, &share->last)
        if (change->fate == FATE_HIDDEN && ++count <= LOST_SHOWN_MAX)
            complain(0, "not saved: %s%s: it is hidden (--show)", share->prefix, change->path);
}

/* Nobody asked for these, so they never fail the run. */
static void tell_of_volume(struct share *share)
{
    const char *path = share->site.path;
    int error = share->error ?: share->keep_error;

    if (error)
        notice("threw away the changes to %s (%s); :rw would write them back", path,
               error == -EFBIG ? "over " KEEP_IF_SMALL_TEXT : strerror(-error));
    else if (*share->journal.path)
        notice("the changes to %s are kept, and :rw would write them back: cordon apply %s %s",
               path, shell_word(share->journal.path), shell_word(path));
    tell_hidden(share);
    store_release(&share->journal, true);
}

static void print_diff(struct share *share)
{
    AUTO_TEXT struct text list = {0};
    char *lines = NULL;
    size_t len = 0;
    FILE *out = open_memstream(&lines, &len);

    if (!out)
        return;
    review_list(site_of(share), &share->last, share->prefix, &list);
    review_print_list(fields_of(&list), out);
    if (fclose(out) == 0)
        message_relay(lines, len);
    free(lines);
}

/* False if there is any. */
static bool tell_lost(const struct share *share)
{
    size_t count = 0;

    changes_for_each(change, &share->last)
        if (change->fate == FATE_LOST && ++count <= LOST_SHOWN_MAX)
            complain_errno(change->error, "not saved: %s%s: the sandbox cannot read it",
                           share->prefix, change->path);
    if (count > LOST_SHOWN_MAX)
        complain(0, "not saved: %zu changes in all", count);
    return !count;
}

static bool tell_kept(struct share *share)
{
    const char *kept = share->journal.path, *path = share->site.path;

    if (share->keep_error)
        complain_errno(share->keep_error, "cannot keep the changes to %s", path);
    else if (*kept && share->role == ROLE_ROOT)
        complain(0, "the layer is kept elsewhere: cordon run --layer %s", shell_word(kept));
    else if (*kept)
        complain(0, "the changes were not written, and are kept: cordon apply %s %s",
                 shell_word(kept), shell_word(path));
    store_release(&share->journal, true);
    return !share->keep_error;
}

static bool save(struct share *share)
{
    if (layer_save(&layer, site_of(share), &share->last) == 0)
        return true;
    if (!share->commits && !*share->journal.path)
        keep(share, KEPT_UNWRITTEN);
    return false;
}

/* All that comes before any host file is touched. False if something that was asked for failed. */
static bool conclude(struct share *share, const struct ending *ending)
{
    bool well = true;

    if (share->end == END_AWAITED && ending->outcome == OUTCOME_ERROR && ending->never_started)
        return true;
    if (share->end == END_AWAITED)
        return complain(ending->outcome == OUTCOME_ERROR,
                        "the sandbox ended before it could hand over its changes to %s",
                        share->site.path);
    if (share->error)
        return !complain_errno(share->error, "cannot take the changes to %s", share->site.path);
    if (options->diff && share->role != ROLE_VOLUME)
        print_diff(share);
    if (share->saves)
        well = save(share);
    if (share->commits && share->keep_error)
        notice("cannot keep a copy of the changes while they are committed: %s",
               strerror(-share->keep_error));
    if (share->commits)
        return well;
    tell_hidden(share);
    if (options->commit || options->save_changes)
        return tell_lost(share) & tell_kept(share) & well;
    if (has_news(share))
        tell_dropped(share);
    return true;
}

/* That of a linked worktree comes first, and decides for both. */
static bool commit_repository(void)
{
    struct share *share = share_in_role(ROLE_REPOSITORY), *tree = share_in_role(ROLE_WORKSPACE);

    if (!share || !share->commits)
        return true;
    share->site.worktree = tree->commits ? &tree->site : NULL;
    share->site.worktree_set = &tree->last;
    return commit_and_tell(&share->site, &share->last, share->prefix, &share->journal);
}

bool changes_finish(const struct ending *ending)
{
    bool well = true;

    shares_for_each(share) {
        if (share->end == END_DROPPED)
            tell_dropped(share);
        else if (share->keeping == KEEP_IF_SMALL)
            tell_of_volume(share);
        else if (share->keeping != KEEP_ON_REQUEST)
            well &= conclude(share, ending);
        spool_release(&share->spool);
    }
    well &= commit_repository();
    shares_for_each(share)
        if (share->commits && share->role != ROLE_REPOSITORY)
            well &= commit_and_tell(&share->site, &share->last, share->prefix, &share->journal);
    return well;
}
