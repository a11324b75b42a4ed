#include "warden/services/link.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "abi/warden/channel.h"
#include "base/host/descriptor.h"
#include "base/loop.h"
#include "warden/services/plan.h"

#define BACKLOG_MAX (4 * MIB)
#define DRAIN_MAX   4096 /* more than the socket holds */

struct queued_event {
    struct list link;
    struct message_header header;
    int fd;
    size_t len;
    char payload[];
};

struct plan plan;
const struct options *options;

static struct watch request_watch = {.fd = -1}, event_watch = {.fd = -1};
static void (*serve_request)(struct request *request);
static struct list backlog;
static size_t backlog_bytes;

int request_receive(int socket, struct request *request, void *payload, int flags)
{
    struct message_header header = {0};
    int fd;
    long len = channel_receive(socket, &header, payload, MESSAGE_PAYLOAD_MAX, &fd, flags);

    *request =
        (struct request){header.type, header.id, payload, MAX(len, 0), fd, .status = header.status};
    return (int)MIN(len, 0);
}

/* False if there was none. */
static bool serve_one(void)
{
    static _Alignas(max_align_t) char payload[MESSAGE_PAYLOAD_MAX];
    struct request request;
    int error = request_receive(request_watch.fd, &request, payload, MSG_DONTWAIT);

    if (error == -EPIPE)
        watch_stop(&request_watch);
    if (error == -EBADMSG)
        request = (struct request){.type = REQUEST_TYPE_COUNT, .fd = -1};
    else if (error)
        return false;
    serve_request(&request);
    fd_close_at(&request.fd);
    return true;
}

/* One at a time, so that a flood of requests cannot starve the timers. */
static void request_ready(struct watch *watch, unsigned events)
{
    serve_one();
}

void link_drain(void)
{
    for (int i = 0; i < DRAIN_MAX && serve_one(); i++)
        continue;
}

/* A sentry that does not wait for its reply may lose it. */
void link_reply(const struct request *request, int status, const void *payload, size_t len, int fd)
{
    if (request->id & REPLY_AS_EVENT) {
        int error = link_event(EVENT_REPLY, request->id, status, payload, len, fd);

        if (error && link_event(EVENT_REPLY, request->id, error, NULL, 0, -1))
            shutdown(event_watch.fd, SHUT_WR);
        return;
    }

    struct message_header header = {request->type, status, request->id};
    int error = channel_send(request_watch.fd, &header, payload, len, fd, MSG_DONTWAIT);

    header.status = error;
    if (error && channel_send(request_watch.fd, &header, NULL, 0, -1, MSG_DONTWAIT))
        shutdown(request_watch.fd, SHUT_WR);
}

void link_answer(const struct request *request, int status)
{
    link_reply(request, status, NULL, 0, -1);
}

void link_reply_fd(const struct request *request, int fd)
{
    link_reply(request, MIN(fd, 0), NULL, 0, MAX(fd, -1));
    fd_close_at(&fd);
}

static void send_backlog(struct watch *watch, unsigned events)
{
    list_for_each(event, &backlog, struct queued_event, link) {
        if (channel_send(watch->fd, &event->header, event->payload, event->len, event->fd,
                         MSG_DONTWAIT) == -EAGAIN)
            return;
        fd_close_at(&event->fd);
        backlog_bytes -= sizeof *event + event->len;
        list_remove(&event->link);
        free(event);
    }
    watch_stop(watch);
}

static int queue_event(const struct message_header *header, const void *payload, size_t len, int fd)
{
    size_t size = sizeof(struct queued_event) + len;
    struct queued_event *event = backlog_bytes + size <= BACKLOG_MAX ? malloc(size) : NULL;

    if (!event || watch_set(&event_watch, EPOLLOUT) ||
        (fd >= 0 && (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)) {
        free(event);
        return -ENOBUFS;
    }
    *event = (struct queued_event){.header = *header, .fd = fd, .len = len};
    if (len)
        memcpy(event->payload, payload, len);
    list_append(&backlog, &event->link);
    backlog_bytes += size;
    return 0;
}

int link_event(enum event_type type, uint64_t id, int status, const void *payload, size_t len,
               int fd)
{
    struct message_header header = {type, status, id};
    int error = -EAGAIN;

    if (list_empty(&backlog))
        error = channel_send(event_watch.fd, &header, payload, len, fd, MSG_DONTWAIT);
    return error == -EAGAIN ? queue_event(&header, payload, len, fd) : error;
}

int link_start(int requests, int events, void (*serve)(struct request *request))
{
    serve_request = serve;
    request_watch = (struct watch){.fd = requests, .ready = request_ready};
    event_watch = (struct watch){.fd = events, .ready = send_backlog};
    return watch_set(&request_watch, EPOLLIN);
}
