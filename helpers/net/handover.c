#include "helpers/net/handover.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/host/descriptor.h"
#include "base/loop.h"
#include "helpers/net/check.h"
#include "helpers/net/warden.h"

#define PAIR_BUFFER (512 * KIB) /* Linux doubles it, up to net.core.wmem_max */

static void on_notice(struct watch *watch, unsigned events);

static struct watch channel = {.fd = -1, .ready = on_notice};

static void hang_up(void)
{
    watch_stop(&channel);
    close(channel.fd);
    channel.fd = -1;
}

static void on_notice(struct watch *watch, unsigned events)
{
    struct message_header notice;
    AUTO_CLOSE int fd = -1;

    if (channel_receive(channel.fd, &notice, NULL, 0, &fd, 0) < 0 || notice.type != HTTP_BROKEN)
        hang_up();
    else
        warden_event(notice.id, -ECONNRESET, &(struct net_event){.kind = NET_BROKEN}, -1);
}

/* The warden gives the channel once. */
static int reach_helper(void)
{
    static bool has_asked;

    if (!has_asked)
        channel.fd = warden_call(CALL_HTTP, NULL, 0);
    has_asked = true;
    return channel.fd < 0 ? -ENETDOWN : watch_set(&channel, EPOLLIN);
}

/* It may wait for cordon-http, which never waits for this process. */
static int order(struct message_header header, const void *payload, size_t len, int fd)
{
    return channel.fd < 0 ? -ENETDOWN : channel_send(channel.fd, &header, payload, len, fd, 0);
}

int handover_connection(uint64_t id, int server, const struct text *opening,
                        const struct http_handover *handover)
{
    AUTO_CLOSE int to_server = server;
    int ends[2], error = MIN(server, 0) ?: reach_helper();

    if (error || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        return error ?: -ENOBUFS;

    AUTO_CLOSE int to_guest = ends[0];

    /* Under --net-rate, what the guest writes ahead delays the end of the run. */
    for (int i = 0; i < (net_settings.net_rate ? 0 : 2); i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){PAIR_BUFFER}, sizeof(int));
    if (write(ends[1], opening->data, opening->len) != (ssize_t)opening->len ||
        order((struct message_header){.type = HTTP_SERVER}, NULL, 0, to_server) ||
        order((struct message_header){HTTP_GUEST, .id = id}, handover, sizeof *handover,
              to_guest)) {
        close(ends[1]);
        return -ENOBUFS;
    }
    return ends[1];
}

void handover_answer(const struct net_report *question, int error)
{
    order((struct message_header){HTTP_ANSWER, error, 0}, question, sizeof *question, -1);
}

void handover_finish(void)
{
    if (order((struct message_header){.type = HTTP_FINISH}, NULL, 0, -1) == 0)
        while (channel.fd >= 0)
            loop_turn();
}
