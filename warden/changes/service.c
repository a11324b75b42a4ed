/*
 * Grants the sentry's requests about change sets, by each share's state, and passes them on to
 * cordon-commit. A set goes from the one to the other down a pipe: the warden sees none of it.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/statvfs.h>

#include "abi/stored/kept.h"
#include "base/host/message.h"
#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/plan/plan.h"
#include "warden/services/service.h"

#define PIPE_BYTES MIB

#define GRACE_PER_MIB (500 * MILLISECOND)
/* The sentry pays for this much of each job, so that it cannot stay for ever by making jobs. */
#define JOB_CHARGED (100 * MILLISECOND)

struct list shares;
static bool handed_over;
static uint64_t uncredited, credited; /* bytes that have come */
static uint64_t largest_limit;

/* What can be sent was in memory, or else was moved within the share. */
static uint64_t size_limit(const struct share *share)
{
    struct statvfs fs;

    if (share->keeping == KEEP_IF_SMALL)
        return KEEP_IF_SMALL_BYTES;

    bool known = !statvfs(share->path, &fs);

    return 2 * sandbox_plan()->limits.memory +
           (known ? (fs.f_blocks - fs.f_bfree) * fs.f_frsize : 0);
}

static int add_share(const struct view *view, uint32_t number, const struct options *options)
{
    const struct view_entry *entry = &view->entries[number];
    struct share *share = word_alloc_zeroed(sizeof *share);

    *share = (struct share){.number = number,
                            .keeping = entry->launch.keeping,
                            .role = entry->role,
                            .path = entry->role == ROLE_ROOT ? "/" : entry->host_path,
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

static int start(struct service_setup *setup)
{
    const struct view *view = &sandbox_plan()->view;
    int error = 0;

    for (uint32_t i = 0; !error && i < view->count; i++)
        if (view->entries[i].launch.keeping != KEEP_NOTHING)
            error = add_share(view, i, setup->options);
    return error ?: ending_prepare(setup->options);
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
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return share->error = -errno;
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    share->error = job_submit(
        (struct job){COMMIT_BEGIN, share, .fd = ends[0], .payload = &limit, .len = sizeof limit});
    if (share->error)
        close(ends[1]);
    return share->error ?: ends[1];
}

static void set_done(const struct job *job, int status)
{
    struct share *share = job->share;

    share->set = SET_NONE;
    link_reply(&job->request, status, NULL, 0, status ? -1 : job->fd);
    if (share->step == CHANGES_ASKED)
        TAKE(share->asker)(share, status == -ENODATA ? 0 : status);
}

static void end_set(struct share *share, const struct request *request)
{
    struct job job = {COMMIT_LAST, share, .fd = -1, .request = *request};

    if (share->set != SET_ARRIVING)
        return link_reply(request, -EPERM, NULL, 0, -1);
    share->set = SET_TAKEN;
    if (share->step == CHANGES_FINAL) {
        share->end = END_SENT;
        share->error = share->error ?: job_submit(job);
        return link_reply(request, -ENODATA, NULL, 0, -1);
    }
    job.type = share->step == CHANGES_ASKED ? share->purpose : COMMIT_THROUGH;
    job.done = set_done;

    int error = share->error ?: (job.fd = memfd_holding(NULL, 0)) < 0 ? job.fd : job_submit(job);

    if (error)
        set_done(&job, error);
}

static void synced(const struct job *job, int status)
{
    link_reply(&job->request, status, NULL, 0, -1);
}

static int sync_share(struct share *share, const struct request *request)
{
    const char *path = (const char *)request->payload + sizeof(struct changes_request);
    size_t size = request->len - sizeof(struct changes_request), slash = size && *path == '/';

    if (share->keeping != KEEP_IN_STEP || size > PATH_MAX || (size && path[size - 1]))
        return -EPERM;
    return job_submit((struct job){COMMIT_SYNC, share, .fd = -1, .payload = path + slash,
                                   .len = size - slash, .done = synced, .request = *request});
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

static struct share *share_of(const struct request *request)
{
    const struct changes_request *asked = request->payload;

    shares_for_each(share)
        if (request->len >= sizeof *asked && share->number == asked->share)
            return share;
    return NULL;
}

void serve_changes(struct request *request)
{
    const struct changes_request *asked = request->payload;
    struct share *share = share_of(request);

    if (!share || asked->step > CHANGES_DROPPED) {
        link_reply(request, -EINVAL, NULL, 0, -1);
    } else if (asked->step == CHANGES_NONE || asked->step == CHANGES_DROPPED) {
        end_unsent(share, asked->step);
    } else if (asked->step == CHANGES_RECEIPTS) {
        end_set(share, request);
    } else if (asked->step == CHANGES_SYNC) {
        int error = sync_share(share, request);

        if (error)
            link_reply(request, error, NULL, 0, -1);
    } else {
        AUTO_CLOSE int fd = begin_set(share, asked->step);

        link_reply(request, MIN(fd, 0), NULL, 0, MAX(fd, -1));
    }
}

const struct service changes_service = {.start = start};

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
           (job_age() > JOB_CHARGED ? charged : 0);
}
