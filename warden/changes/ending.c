/*
 * The warden's part when the run ends: it tells cordon-commit how, and waits, since the sandbox is
 * gone and nothing else is left to serve. It holds the file of --save-changes, so that the helper
 * needs no right to that file's directory.
 */
#include <fcntl.h>
#include <string.h>

#include "abi/stored/kept.h"
#include "base/host/message.h"
#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/services/plan.h"

/* 0; -ENODATA if there is none to save; or another -errno, and it has said why. */
static int save_layer(void)
{
    const char *path = options->save_changes, *temporary = word_printf(".cordon-%d", getpid());

    if (plan.layer_directory < 0)
        return job_run((struct job){COMMIT_SAVE, .fd = plan.layer_stream});

    int fd = openat(plan.layer_directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return complain_errno(-errno, "cannot save %s", path);

    int error = job_run((struct job){COMMIT_SAVE, .fd = fd});

    if (!error && renameat(plan.layer_directory, temporary, plan.layer_directory, basename(path)))
        error = complain_errno(-errno, "cannot save %s", path);
    if (error)
        unlinkat(plan.layer_directory, temporary, 0);
    return error;
}

/* No changes make a layer too, and a linked worktree's repository is committed by its worktree. */
static bool needs_empty_set(const struct share *share)
{
    return share->end == END_NONE && share->role != ROLE_VOLUME &&
           (options->save_changes || committer.runs);
}

void changes_secure(const struct ending *ending)
{
    bool exited = ending->outcome == OUTCOME_EXITED;
    struct commit_ending how = {exited, exited && ending->status == 0, ending->never_started,
                                false};

    shares_for_each(share)
        if (needs_empty_set(share)) {
            share->error = job_run((struct job){COMMIT_EMPTY, .id = share->number, .fd = -1});
            share->end = END_SENT;
        }
    if (!committer.runs)
        return;
    how.layer_exists =
        plan.layer_directory >= 0 &&
        faccessat(plan.layer_directory, basename(options->save_changes), F_OK, 0) == 0;
    job_run((struct job){COMMIT_SECURE, .fd = -1, .payload = &how, .len = sizeof how});
}

void ending_tell_dropped(const struct share *share)
{
    if (share->role == ROLE_ROOT)
        return;
    notice("threw away the changes to %s; %s would write them back", share->path,
           share->role == ROLE_VOLUME ? ":rw"
           : options_live(options)    ? "cordon commit"
                                      : "--commit");
}

/* Tells of changes that the helper does not have. False if that fails the run. */
static bool tell_missing(const struct share *share, const struct ending *ending)
{
    bool failed_anyway = ending->outcome == OUTCOME_ERROR;
    bool is_wanted = share->keeping == KEEP_AT_END || share->keeping == KEEP_IN_STEP;

    if (share->end == END_DROPPED)
        ending_tell_dropped(share);
    if (share->end == END_SENT && share->error) {
        complain_errno(share->error, "cannot take the changes to %s", share->path);
        return !is_wanted;
    }
    if (share->end != END_AWAITED || !is_wanted || (failed_anyway && ending->never_started))
        return true;
    complain(0, "the sandbox ended before it could hand over its changes to %s", share->path);
    return failed_anyway;
}

bool (*changes_reviewer)(void);

int changes_review_job(enum commit_job job, int status, int fd)
{
    int error = committer.runs ? job_run((struct job){job, status, .fd = fd, .lends_fd = true}) : 0;

    return committer.runs ? error : -EPIPE;
}

bool changes_finish(const struct ending *ending)
{
    bool well = true;
    int unsaved = committer.runs && options->save_changes ? save_layer() : 0;

    shares_for_each(share)
        well &= tell_missing(share, ending);
    if (committer.runs)
        well &= job_run((struct job){COMMIT_FINISH, .status = unsaved, .fd = -1}) == 0;
    if (committer.runs && changes_reviewer)
        well &= changes_reviewer();
    shares_for_each(share)
        if (share->end == END_SENT && !committer.runs)
            kept_remind(share->path);
    worker_stop(&committer, NULL);
    return well;
}
