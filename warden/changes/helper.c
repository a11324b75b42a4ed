/*
 * Starts cordon-commit when there is first a job for it. All that it says is either printed with
 * escapes, or is a number that can at worst make the run wait or fail. If it dies, the next job
 * starts another.
 */
#include "abi/warden/home.h"
#include "base/host/message.h"
#include "warden/changes/share.h"
#include "warden/services/plan.h"

static bool hear(const struct request *word)
{
    const struct share *share = share_numbered(word->id);
    const char *text = word->payload;

    if (word->fd >= 0)
        return false;
    switch (word->type) {
    case COMMIT_DONE:
        return !word->len || word->len == sizeof(struct lock_span);
    case COMMIT_COMPLAINT:
        return complain(true, "%.*s", (int)word->len, text);
    case COMMIT_NOTICE:
        notice("%.*s", (int)word->len, text);
        return true;
    case COMMIT_LINES:
        message_relay(text, word->len);
        return true;
    case COMMIT_RECEIVED:
        changes_add_credit(word->id);
        return true;
    case COMMIT_DROPPED:
        if (share)
            ending_tell_dropped(share);
        return true;
    default:
        return false;
    }
}

static void stopped(const char *why)
{
    if (why)
        complain(0, COMMIT_PROGRAM ", which writes the changes, failed or was killed");
    shares_for_each(share) {
        if (share->end == END_SENT || share->set == SET_ARRIVING)
            share->error = -EIO;
        share->lost_locks = share->took_locks;
    }
}

static const char *const args[] = {COMMIT_PROGRAM, "serve", NULL};
struct worker committer = {.helper.args = args, .hear = hear, .stopped = stopped, .error = -EIO};

static void start(void)
{
    AUTO_CLOSE int setup = memfd_holding(plan.commit_setup.data, plan.commit_setup.len);

    committer.helper.environment = commit_environment();
    if (setup < 0 || hidden_list() < 0 || !worker_start(&committer, -1))
        return;
    /* The first job is sent at once, so its file need not last. */
    worker_submit(&committer, (struct job){COMMIT_SETUP, .fd = setup, .lends_fd = true});
    shares_for_each(share) {
        if (share->root < 0 && share->role != ROLE_ROOT)
            share->root = open_share_root(share->path, &share->is_file);

        int status = share->root < 0 ? share->root : share->is_file;

        worker_submit(&committer, (struct job){COMMIT_ROOT, status, .id = share->number,
                                               .fd = MAX(share->root, -1), .lends_fd = true});
    }
    worker_submit(&committer, (struct job){COMMIT_CONFINE, .fd = hidden_list(), .lends_fd = true});
}

void job_submit(struct job job)
{
    if (!committer.runs)
        start();
    worker_submit(&committer, job);
}

static int last_status;

static void note_status(const struct job *job, const struct request *reply)
{
    last_status = reply->status;
}

int job_run(struct job job)
{
    job.done = note_status;
    job_submit(job);
    while (committer.jobs)
        worker_listen(&committer);
    return last_status;
}
