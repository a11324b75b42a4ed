/*
 * Grants the sentry's requests about change sets, by each share's state, and passes them on to
 * cordon-commit. A set goes from the one to the other down a pipe: the warden sees none of it.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/statvfs.h>

#include "abi/stored/kept.h"
#include "abi/warden/home.h"
#include "base/host/message.h"
#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/confine/guests.h"
#include "warden/services/plan.h"

#define PIPE_BYTES MIB
#define PASSED_MAX 4096 /* syncs and locks that wait for the helper */

#define GRACE_PER_MIB (500 * MILLISECOND)
/* The sentry pays for this much of each job, so that it cannot stay for ever by making jobs. */
#define JOB_CHARGED (100 * MILLISECOND)

struct list shares;
static bool handed_over;
static uint64_t uncredited, credited; /* bytes that have come */
static uint64_t largest_limit;
static unsigned turn_jobs, claims; /* a bit for a home's turn, and one for its reservation */

/* What can be sent was in memory, or else was moved within the share. */
static uint64_t size_limit(const struct share *share)
{
    struct statvfs fs;

    if (share->keeping == KEEP_IF_SMALL)
        return KEEP_IF_SMALL_BYTES;
    return 2 * plan.limits.memory +
           (statvfs(share->path, &fs) ? 0 : (fs.f_blocks - fs.f_bfree) * fs.f_frsize);
}

static int add_share(uint32_t number)
{
    const struct view_entry *entry = &plan.view.entries[number];
    struct share *share = word_alloc_zeroed(sizeof *share);

    *share = (struct share){.number = number,
                            .keeping = entry->launch.keeping,
                            .role = entry->role,
                            .path = view_share_path(entry),
                            .root = -EBADF};
    list_append(&shares, &share->link);

    bool is_needed = share->keeping == KEEP_ON_REQUEST
                         ? options_live(options) && entry->role != ROLE_VOLUME
                         : share->keeping != KEEP_IF_SMALL && entry->role != ROLE_ROOT;

    if (is_needed && (share->root = open_share_root(share->path, &share->is_file)) < 0)
        return complain_errno(share->root, "cannot open %s", share->path);
    if (is_needed && entry->launch.guarded)
        kept_remind(share->path);
    return 0;
}

int changes_start(void)
{
    int error = 0;

    for (uint32_t i = 0; !error && i < plan.view.count; i++)
        if (plan.view.entries[i].launch.keeping != KEEP_NOTHING)
            error = add_share(i);
    return error;
}

static bool expects(const struct share *share, enum changes_step step)
{
    if (share->end != END_AWAITED || share->set != SET_NONE)
        return false;
    if (step == CHANGES_ASKED)
        return share->asker;
    return step == CHANGES_OFFER ? share->keeping == KEEP_IN_STEP
                                 : share->keeping != KEEP_ON_REQUEST;
}

static void note_error(const struct job *job, const struct request *reply)
{
    struct share *share = share_numbered(job->id);

    share->error = share->error ?: reply->status;
}

/* Returns the sentry's end of the pipe. */
static int begin_set(struct share *share, enum changes_step step)
{
    if (!expects(share, step))
        return -EPERM;

    uint64_t limit = size_limit(share);
    int ends[2];

    largest_limit = MAX(largest_limit, limit);
    handed_over |= step == CHANGES_FINAL;
    share->set = SET_ARRIVING;
    share->step = step;
    if (share->lost_locks || pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return share->error = share->lost_locks ? -ENOLCK : -errno;
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    share->error = 0;
    job_submit((struct job){COMMIT_BEGIN, .id = share->number, .fd = ends[0], .payload = &limit,
                            .len = sizeof limit, .done = note_error});
    if (share->error)
        close(ends[1]);
    return share->error ?: ends[1];
}

static void set_done(const struct job *job, const struct request *reply)
{
    struct share *share = share_numbered(job->id);

    /* Only the very same set can finish what a helper that died has begun. */
    if (!committer.runs && job->fd >= 0 && !job->status && share->role != ROLE_REPOSITORY &&
        !share->took_locks)
        return job_submit((struct job){job->type, COMMIT_AGAIN, .id = job->id, .fd = dup(job->fd),
                                       .done = set_done, .asker = job->asker});
    share->set = SET_NONE;
    link_reply(&job->asker, reply->status, NULL, 0, reply->status ? -1 : job->fd);
    if (share->step == CHANGES_ASKED)
        TAKE(share->asker)
    (share, job->status ? -EIO : reply->status == -ENODATA ? 0 : reply->status);
}

static void end_set(struct share *share, const struct request *request)
{
    struct job job = {COMMIT_LAST, .id = share->number, .fd = -1, .done = note_error,
                      .asker = *request};

    if (share->set != SET_ARRIVING)
        return link_answer(request, -EPERM);
    share->set = SET_TAKEN;
    if (share->step == CHANGES_FINAL) {
        share->end = END_SENT;
        link_answer(request, -ENODATA);
    } else {
        job.type = share->step == CHANGES_ASKED ? share->purpose : COMMIT_THROUGH;
        job.fd = share->error ? -1 : memfd_holding(NULL, 0);
        job.done = set_done;
    }
    if (share->error)
        job.done(&job, &(struct request){.status = share->error});
    else
        job_submit(job);
}

static void turn_settled(const struct job *job, const struct request *reply)
{
    job_pass_reply(job, reply);
    claims = lock_claims_after(claims, job->status, !reply->status);
    flush_note_turn(--turn_jobs || claims);
}

/* A sync or a lock, which the helper checks. */
static void pass_on(struct share *share, const struct request *request)
{
    const struct changes_request *head = request->payload;
    struct job job = {COMMIT_SYNC,
                      .id = share->number,
                      .fd = -1,
                      .payload = head + 1,
                      .len = request->len - sizeof *head,
                      .done = job_pass_reply,
                      .asker = *request};

    if (share->keeping != KEEP_IN_STEP || job.len > sizeof(struct lock_request) + PATH_MAX)
        return link_answer(request, -EPERM);
    if (committer.jobs >= PASSED_MAX || share->lost_locks)
        return link_answer(request, share->lost_locks ? -ENOLCK : -ENOBUFS);
    if (head->step == CHANGES_LOCK && job.len > sizeof(struct lock_request)) {
        job.type = COMMIT_LOCK;
        job.status = (int)((const struct lock_request *)job.payload)->action;
        share->took_locks |= job.status < LOCK_ACTION_TAKE_TURN;
    }
    if (job.status >= LOCK_ACTION_TAKE_TURN) {
        job.done = turn_settled;
        flush_note_turn(++turn_jobs);
    }
    job_submit(job);
}

/* The two steps by which a share ends without a set. */
static void end_unsent(struct share *share, enum changes_step step)
{
    if (share->end != END_AWAITED || (step == CHANGES_NONE) == (share->keeping == KEEP_ON_REQUEST))
        return;
    share->end = step == CHANGES_NONE ? END_NONE : END_DROPPED;
    handed_over |= share->keeping == KEEP_AT_END || share->keeping == KEEP_IN_STEP;
}

struct share *share_in_role(enum share_role role)
{
    shares_for_each(share)
        if (share->role == role)
            return share;
    return NULL;
}

struct share *share_numbered(uint64_t number)
{
    shares_for_each(share)
        if (share->number == number)
            return share;
    return NULL;
}

void serve_changes(struct request *request)
{
    const struct changes_request *asked = request->payload;
    struct share *share = share_numbered(asked->share);

    if (!share || asked->step > CHANGES_DROPPED)
        link_answer(request, -EINVAL);
    else if (asked->step == CHANGES_NONE || asked->step == CHANGES_DROPPED)
        end_unsent(share, asked->step);
    else if (asked->step == CHANGES_RECEIPTS)
        end_set(share, request);
    else if (asked->step == CHANGES_SYNC || asked->step == CHANGES_LOCK)
        pass_on(share, request);
    else
        link_reply_fd(request, begin_set(share, asked->step));
    if (handed_over) /* so that the files stand still, and --cpus does not slow it */
        guests_freeze(FREEZE_ENDING);
}

int share_ask(struct share *share, enum commit_job purpose, share_listener *asker)
{
    int error = link_event(EVENT_CHANGES, 0, 0, &share->number, sizeof share->number, -1);

    if (!error) {
        share->asker = asker;
        share->purpose = purpose;
    }
    return error;
}

bool changes_tracked(void)
{
    return !list_empty(&shares);
}

bool changes_handed_over(void)
{
    return handed_over;
}

bool changes_awaited(void)
{
    shares_for_each(share)
        if (share->keeping != KEEP_ON_REQUEST && share->end == END_AWAITED)
            return true;
    return false;
}

void changes_reset_credit(void)
{
    uncredited = credited = 0;
}

void changes_add_credit(uint64_t bytes)
{
    uncredited += bytes;
}

nanos changes_take_credit(nanos charged)
{
    /* Past the size of a set that was on its way and of the last, sending earns nothing. */
    uint64_t bytes = MIN(uncredited, 2 * largest_limit - credited);

    uncredited = 0;
    credited += bytes;
    return (nanos)(bytes / KIB) * (GRACE_PER_MIB / (nanos)KIB) +
           (committer.sent_at && time_now() - committer.sent_at > JOB_CHARGED ? charged : 0);
}
