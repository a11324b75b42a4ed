/*
 * Starts cordon-commit when there is first a job for it, and gives it the jobs in turn. With one
 * job out at a time, a send never has to wait.
 *
 * The helper reads what the sentry sends, and so may be broken into. All that it says is either
 * printed with escapes, or is a number that can at worst make the run wait or fail. If it dies, the
 * jobs that are queued fail, and the next starts another.
 */
#include "base/host/helper.h"

#include <argz.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "warden/changes/changes.h"
#include "warden/changes/share.h"

#define PROGRAM  "cordon-commit"
#define JOBS_MAX 4096

/* Where changes are kept, and what git would run. It gets no other, since any may be a secret. */
#define VARIABLES                                                                                  \
    "@(HOME|XDG_STATE_HOME|XDG_CONFIG_HOME|XDG_CACHE_HOME|TMPDIR|TZ|PATH|GIT_*|EDITOR|VISUAL|"     \
    "PAGER|SSH_ASKPASS)=*"

struct queued {
    struct list link;
    struct job job;
    char payload[];
};

static struct helper helper;
static struct watch channel = {.fd = -1};
static struct list queue;
static size_t queue_len;
static nanos sent_at; /* 0 unless the first of the queue is with the helper */

static const char **environment(void)
{
    static struct words kept;

    if (kept.count)
        return kept.items;
    for (char **variable = environ; *variable; variable++)
        if (fnmatch(VARIABLES, *variable, FNM_EXTMATCH) == 0)
            words_add(&kept, *variable);
    words_add(&kept, NULL);
    return kept.items;
}

static void complete(struct queued *queued, int status)
{
    list_remove(&queued->link);
    queue_len--;
    if (queued->job.done)
        queued->job.done(&queued->job, status);
    fd_close_at(&queued->job.fd);
    free(queued);
}

void jobs_stop_helper(void)
{
    struct list failed = {0};

    if (channel.fd < 0)
        return;
    watch_stop(&channel);
    close(channel.fd);
    channel.fd = -1;
    helper_stop(&helper);
    sent_at = 0;
    shares_for_each(share)
        if (share->end == END_SENT || share->set == SET_ARRIVING)
            share->error = -EIO;
    /* What hears of a failure may queue a job for the next helper. */
    list_for_each(queued, &queue, struct queued, link) {
        list_remove(&queued->link);
        list_append(&failed, &queued->link);
    }
    list_for_each(queued, &failed, struct queued, link)
        complete(queued, -EIO);
}

static struct queued *first(void)
{
    list_for_each(queued, &queue, struct queued, link)
        return queued;
    return NULL;
}

/* A failure comes back as the end of the channel. */
static void send_next(void)
{
    if (sent_at || !first())
        return;

    const struct job *job = &first()->job;
    struct message_header header = {job->type, job->status, job->share ? job->share->number : 0};

    sent_at = time_now();
    if (channel_send(channel.fd, &header, job->payload, job->len, job->fd, MSG_DONTWAIT))
        shutdown(channel.fd, SHUT_RDWR);
}

/* False if the helper may not say that. */
static bool take_word(struct message_header header, const char *text, int len)
{
    switch (header.type) {
    case COMMIT_DONE:
        if (!sent_at || header.status > 0 || header.status < -EHWPOISON)
            return false;
        sent_at = 0;
        complete(first(), header.status);
        send_next();
        return true;
    case COMMIT_COMPLAINT:
        return complain(true, "%.*s", len, text);
    case COMMIT_NOTICE:
        notice("%.*s", len, text);
        return true;
    case COMMIT_LINES:
        message_relay(text, len);
        return true;
    case COMMIT_RECEIVED:
        changes_add_credit(header.id);
        return true;
    case COMMIT_DROPPED:
        shares_for_each(share)
            if (share->number == header.id)
                ending_tell_dropped(share);
        return true;
    default:
        return false;
    }
}

static void hear(int flags)
{
    static char text[MESSAGE_PAYLOAD_MAX];
    struct message_header header;
    AUTO_CLOSE int fd = -1;
    long len = channel_receive(channel.fd, &header, text, sizeof text, &fd, flags);

    if (len == -EAGAIN || (len >= 0 && fd < 0 && take_word(header, text, (int)len)))
        return;
    complain(0, PROGRAM ", which writes the changes, failed or was killed");
    jobs_stop_helper();
}

static void channel_ready(struct watch *watch, unsigned events)
{
    hear(MSG_DONTWAIT);
}

static int enqueue(struct job job)
{
    struct queued *queued = queue_len < JOBS_MAX ? calloc(1, sizeof *queued + job.len) : NULL;

    if (!queued) {
        fd_close_at(&job.fd);
        return -ENOBUFS;
    }
    queued->job = job;
    if (job.len)
        queued->job.payload = memcpy(queued->payload, job.payload, job.len);
    list_append(&queue, &queued->link);
    queue_len++;
    return 0;
}

/* With a copy of `fd`, which may be -errno. */
static int enqueue_with(struct job job, int fd)
{
    return fd < 0 ? fd : (job.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : enqueue(job);
}

static int enqueue_root(struct share *share)
{
    if (share->root < 0 && share->role != ROLE_ROOT)
        share->root = open_share_root(share->path, &share->is_file);
    return share->root < 0
               ? enqueue((struct job){COMMIT_ROOT, share, share->root, .fd = -1})
               : enqueue_with((struct job){COMMIT_ROOT, share, .status = share->is_file},
                              share->root);
}

static int start(void)
{
    static const char *const args[] = {PROGRAM, "serve", NULL};
    AUTO_CLOSE int setup = setup_describe();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    helper = (struct helper){.args = args, .environment = environment()};

    int error = helper_start(&helper, ends[1], ends[1]);

    close(ends[1]);
    if (error) {
        close(ends[0]);
        return error;
    }
    channel = (struct watch){.fd = ends[0], .ready = channel_ready};
    error = watch_set(&channel, EPOLLIN) ?: enqueue_with((struct job){.type = COMMIT_SETUP}, setup);
    shares_for_each(share)
        error = error ?: enqueue_root(share);
    error = error ?: enqueue_with((struct job){.type = COMMIT_CONFINE}, hidden_list());
    if (error)
        jobs_stop_helper();
    return error;
}

int job_submit(struct job job)
{
    int error = channel.fd < 0 ? start() : 0;

    if (error) {
        fd_close_at(&job.fd);
        return error;
    }
    error = enqueue(job);
    send_next();
    return error;
}

static int last_status;

static void note_status(const struct job *job, int status)
{
    last_status = status;
}

int job_run(struct job job)
{
    job.done = note_status;

    int error = job_submit(job);

    while (queue_len)
        hear(0);
    return error ?: last_status;
}

nanos job_age(void)
{
    return sent_at ? time_now() - sent_at : 0;
}

bool jobs_have_helper(void)
{
    return channel.fd >= 0;
}

int changes_become_helper(const char *command, const struct text *options)
{
    struct words args = {0};
    int program = options->failed ? -ENOMEM : helper_open(PROGRAM);

    words_add(&args, PROGRAM);
    words_add(&args, command);
    for (const char *field = NULL; (field = argz_next(options->data, options->len, field));)
        words_add(&args, field);
    words_add(&args, NULL);
    if (program >= 0)
        fexecve(program, (char **)args.items, (char **)environment());
    complain_errno(program < 0 ? program : -errno, "cannot run " PROGRAM);
    return STATUS_FAILED;
}
