#include "warden/services/worker.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/host/descriptor.h"
#include "base/host/words.h"

struct queued {
    struct list link;
    struct job job;
    char payload[];
};

void job_pass_reply(const struct job *job, const struct request *reply)
{
    link_reply(&job->asker, reply->status, reply->payload, reply->len, reply->fd);
}

/* With no `reply`, it fails. */
static void complete(struct worker *worker, struct queued *queued, const struct request *reply)
{
    list_remove(&queued->link);
    worker->jobs--;
    worker->bytes -= sizeof *queued + queued->job.len;
    if (queued->job.done)
        queued->job.done(&queued->job,
                         reply ?: &(struct request){.fd = -1, .status = worker->error});
    if (!queued->job.lends_fd)
        fd_close_at(&queued->job.fd);
    free(queued);
}

void worker_stop(struct worker *worker, const char *why)
{
    if (!worker->runs)
        return;
    worker->runs = false;
    worker->sent_at = 0;
    watch_stop(&worker->channel);
    helper_stop(&worker->helper);
    close(worker->channel.fd);

    /* What hears of a failure may start the worker again, with jobs of its own. */
    struct list failed = {0};

    list_for_each(queued, &worker->queue, struct queued, link) {
        list_remove(&queued->link);
        list_append(&failed, &queued->link);
    }
    list_for_each(queued, &failed, struct queued, link)
        complete(worker, queued, NULL);
    if (worker->stopped)
        worker->stopped(why);
}

/* A failure comes back as the end of the channel. */
static void send_next(struct worker *worker)
{
    const struct queued *next = list_first(&worker->queue, struct queued, link);

    if (worker->sent_at || !next)
        return;

    struct message_header header = {next->job.type, next->job.status, next->job.id};

    worker->sent_at = time_now();
    if (channel_send(worker->channel.fd, &header, next->payload, next->job.len, next->job.fd,
                     MSG_DONTWAIT))
        shutdown(worker->channel.fd, SHUT_RDWR);
}

void worker_submit(struct worker *worker, struct job job)
{
    struct queued *queued = word_alloc_zeroed(sizeof *queued + job.len);

    queued->job = job;
    memcpy(queued->payload, job.payload ?: "", job.len);
    worker->jobs++;
    worker->bytes += sizeof *queued + job.len;
    if (!worker->runs || job.fd < -1)
        return complete(worker, queued, NULL);
    list_append(&worker->queue, &queued->link);
    send_next(worker);
}

/* Lower numbers than an errno's would tell the sentry to park a call. */
static bool take(struct worker *worker, const struct request *message)
{
    bool is_done = message->type == JOB_DONE;

    if (message->status > 0 || message->status < -EHWPOISON || (is_done && !worker->sent_at) ||
        !(worker->hear ? worker->hear(message) : is_done))
        return false;
    if (is_done) {
        worker->sent_at = 0;
        complete(worker, list_first(&worker->queue, struct queued, link), message);
        send_next(worker);
    }
    return true;
}

static void receive(struct worker *worker, int flags)
{
    _Alignas(max_align_t) char payload[MESSAGE_PAYLOAD_MAX];
    struct request message;
    int error = request_receive(worker->channel.fd, &message, payload, flags);

    if (error != -EAGAIN && (error || !take(worker, &message)))
        worker_stop(worker, error == -EPIPE ? "it has died" : "it broke the protocol");
    fd_close_at(&message.fd);
}

void worker_listen(struct worker *worker)
{
    receive(worker, 0);
}

static void channel_ready(struct watch *watch, unsigned events)
{
    receive(container_of(watch, struct worker, channel), MSG_DONTWAIT);
}

bool worker_start(struct worker *worker, int output)
{
    int channel = helper_connect(&worker->helper, SOCK_SEQPACKET, output);

    worker->channel = (struct watch){.fd = channel, .ready = channel_ready};
    worker->runs = channel >= 0;
    if (worker->runs && watch_set(&worker->channel, EPOLLIN))
        worker_stop(worker, "it cannot be watched");
    return worker->runs;
}
