/*
 * Does the warden's jobs in turn, and between them takes in the sets that the sentry sends down its
 * pipes. The warden is trusted. No byte from a pipe is, nor the payload of a sync or a lock, and
 * none is read until the wall is up.
 */
#include <poll.h>

#include "base/host/status.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/guard/hidden.h"
#include "helpers/commit/repository/repository.h"
#include "helpers/commit/run/run.h"
#include "helpers/commit/share/broker.h"

#define RECEIVED_STEP (64 * KIB) /* the warden hears of no less */

static struct text answer; /* the payload of the next COMMIT_DONE */

/* A warden that has gone takes this process with it. */
static void send_word(struct message_header header, const char *text, size_t len)
{
    if (channel_send(STDIN_FILENO, &header, text, len, -1, 0))
        _exit(STATUS_FAILED);
}

void run_tell(enum commit_word word, uint64_t id, const char *text, size_t len)
{
    send_word((struct message_header){word, .id = id}, text, len);
}

static bool relay_message(const char *line, bool is_notice)
{
    run_tell(is_notice ? COMMIT_NOTICE : COMMIT_COMPLAINT, 0, line, strlen(line) - 1);
    return true;
}

void run_judge(struct intake *intake, struct change_set *set, bool for_client)
{
    hidden_catch_up(run.hidden);
    intakes_for_each(each)
        each->share.release =
            (struct globs){run.release.items, for_client ? run.release.count : run.standing};
    guard_judge(&intake->share, set);
}

static void stop_reading(struct intake *intake)
{
    fd_close_at(&intake->pipe);
    intake->pipe = -1;
}

/* False once there is nothing more for now. */
static bool read_some(struct intake *intake)
{
    static uint64_t untold;
    long len = intake->pipe < 0 ? 0 : spool_fill(&intake->spool, intake->pipe);

    if (len > 0 && intake->spool.size > intake->size_limit)
        len = -EFBIG;
    if ((untold += MAX(len, 0)) >= RECEIVED_STEP) {
        run_tell(COMMIT_RECEIVED, untold, NULL, 0);
        untold = 0;
    }
    if (len > 0 || len == -EAGAIN)
        return len > 0;
    intake->error = intake->error ?: (int)len;
    stop_reading(intake);
    return false;
}

static int end_set(struct intake *intake, struct change_set *set)
{
    while (read_some(intake))
        continue;
    stop_reading(intake);
    return intake->error
               ?: intake->spool.fd < 0 ? -EBADMSG
                                       : change_set_load(set, intake->spool.fd);
}

static int take_copy(struct intake *intake, int fd, struct change_set *set)
{
    return lseek(fd, 0, SEEK_SET) || spool_fill_all(&intake->spool, fd, FEW_BYTES) ||
                   change_set_load(set, intake->spool.fd)
               ? -EIO
               : 0;
}

static int receipt_error(const struct change *change)
{
    static const int errors[ARRAY_SIZE(fates)] = {
        [FATE_CONFLICT] = -ESTALE, [FATE_HELD] = RECEIPT_HELD, [FATE_HIDDEN] = -EPERM};

    if (change->fate == FATE_FAILED ||
        (change->fate == FATE_CONFLICT && change->error == RECEIPT_OVERTAKEN))
        return change->error;
    return change->fate == FATE_DONE ? 0 : errors[change->fate] ?: -EIO;
}

static int write_receipts(const struct change_set *set, int fd)
{
    AUTO_TEXT struct text all = {0};

    for (size_t i = 0; i < set->record_count; i++) {
        const struct change *change = set->records[i].change;
        bool begun = change->fate == FATE_FAILED &&
                     (change->arrived || (change->vacated && !change->host_type));
        struct change_receipt receipt = {change->host_stamp,
                                         receipt_error(change),
                                         change->owner_differs,
                                         change->amended,
                                         begun,
                                         change->appended};

        text_append(&all, &receipt, sizeof receipt);
    }
    return all.failed || pwrite(fd, all.data, all.len, 0) != (ssize_t)all.len ? -ENOMEM : 0;
}

static int take_set(struct intake *intake, enum commit_job job, bool again, int receipts)
{
    AUTO_SET struct change_set set = {0};
    int error = again ? take_copy(intake, receipts, &set) : end_set(intake, &set);

    if (!error && !again && intake->spool.size <= FEW_BYTES &&
        (job == COMMIT_THROUGH || job == COMMIT_WRITE))
        (void)!spool_copy(receipts, &intake->spool);
    spool_release(&intake->spool);
    if (error)
        return error;
    run_judge(intake, &set, job == COMMIT_PREVIEW || job == COMMIT_WRITE);
    if (job == COMMIT_DIFF || job == COMMIT_PREVIEW)
        return job == COMMIT_DIFF ? live_diff(intake, &set) : live_preview(&set);
    if (job == COMMIT_WRITE)
        error = live_write(intake, &set);
    else if (!(error = repositories_commit(&intake->share, &set)))
        review_overtaken(&intake->share, &set, intake->prefix);
    return error ?: write_receipts(&set, receipts);
}

/* The path is as the sentry sent it. */
static int sync_path(struct share *share, const char *path, size_t len)
{
    int error =
        len && path[len - 1] ? -EPERM : share_sync(share, len ? path + (*path == '/') : NULL);

    share_leave(share);
    return error;
}

static int do_share_job(struct intake *intake, struct message_header job, const void *payload,
                        size_t len, int fd)
{
    int error = 0;

    if (job.type == COMMIT_ROOT) {
        share_adopt(&intake->share, job.status < 0 ? job.status : fd, job.status > 0);
    } else if (job.type == COMMIT_BEGIN) {
        stop_reading(intake);
        spool_release(&intake->spool);
        intake->pipe = fd;
        intake->size_limit = *(const uint64_t *)payload;
        intake->error = 0;
    } else if (job.type == COMMIT_LAST || job.type == COMMIT_EMPTY) {
        intake->has_last = true;
        intake->error = job.type == COMMIT_LAST ? end_set(intake, &intake->last) : 0;
    } else if (job.type == COMMIT_SYNC) {
        error = sync_path(&intake->share, payload, len);
    } else if (job.type == COMMIT_LOCK) {
        error = locks_serve(&intake->share, payload, len, &answer);
    } else {
        intake->share.again |= job.status == COMMIT_AGAIN;
        error = take_set(intake, job.type, job.status == COMMIT_AGAIN, fd);
        intake->share.again &= error != 0;
    }
    return error;
}

/* `payload` is NULL if there is none. */
static int do_job(struct message_header job, const void *payload, size_t len, int fd)
{
    switch (job.type) {
    case COMMIT_SETUP:
        return setup_read(fd);
    case COMMIT_CONFINE:
        run.hidden = fd;
        return setup_confine();
    case COMMIT_REQUEST:
        return live_request(fd);
    case COMMIT_ANSWER:
        return live_answer(fd);
    case COMMIT_SECURE:
        return ending_secure(payload);
    case COMMIT_SAVE:
        return ending_save(fd);
    case COMMIT_FINISH:
        return ending_finish(job.status);
    case COMMIT_SHOW:
        return review_show(job.status, fd);
    case COMMIT_DECIDE:
        return review_decide(job.status);
    default:
        intakes_for_each(intake)
            if (intake->number == job.id)
                return do_share_job(intake, job, payload, len, fd);
        return -EINVAL;
    }
}

static void read_until_job(void)
{
    static struct pollfd *ready;

    ready = must_allocate(reallocarray(ready, run.count + 1, sizeof *ready));
    for (size_t count = 1;; count = 1) {
        ready[0] = (struct pollfd){STDIN_FILENO, POLLIN, 0};
        intakes_for_each(intake)
            if (intake->pipe >= 0)
                ready[count++] = (struct pollfd){intake->pipe, POLLIN, 0};
        if (count == 1 || (poll(ready, count, -1) > 0 && ready[0].revents))
            return;
        intakes_for_each(intake)
            read_some(intake);
    }
}

static bool is_last(struct message_header job)
{
    return job.type == (run.review ? COMMIT_DECIDE : COMMIT_FINISH);
}

int run_serve(void)
{
    static _Alignas(max_align_t) char payload[MESSAGE_PAYLOAD_MAX];

    messaging.divert = relay_message;
    (void)atexit(ending_keep_unjudged);
    for (struct message_header job = {0}; !is_last(job);) {
        int fd;

        read_until_job();

        long len = channel_receive(STDIN_FILENO, &job, payload, sizeof payload, &fd, 0);
        int status = len < 0 ? (int)len : do_job(job, len ? payload : NULL, len, fd);

        if (len < 0 || (status && job.type <= COMMIT_CONFINE))
            return STATUS_FAILED;
        if (job.type != COMMIT_ROOT && job.type != COMMIT_CONFINE && job.type != COMMIT_BEGIN)
            fd_close_at(&fd); /* those keep theirs */
        if (is_last(job))
            broker_stop();
        send_word((struct message_header){COMMIT_DONE, status, 0}, answer.data, answer.len);
        text_release(&answer);
    }
    return 0;
}
