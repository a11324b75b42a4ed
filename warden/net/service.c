/*
 * REQUEST_NET, and the warden's end of abi/helpers/net.h. With no rule there is nothing to judge,
 * and the warden refuses each request itself. Otherwise the first request starts cordon-net, and
 * the warden passes messages between that and the sentry. It trusts neither: a reply goes only to
 * the oldest request, and only sockets pass. If the helper dies or breaks the protocol, the network
 * is down for the rest of the run.
 */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/process.h"
#include "warden/net/net.h"
#include "warden/net/reports.h"
#include "warden/oversight/audit.h"
#include "warden/services/plan.h"

#define REQUEST_BYTES_MAX (32 * MIB) /* that wait for the helper */
#define FINISH_SECONDS    30
#define RELAY_BYTES_MAX   (128 * KIB) /* that a guest can leave unsent in one relay */

static uint64_t sockets_passed;

static bool hear(const struct request *message)
{
    const struct net_event *event = message->payload;
    struct stat st;

    if (message->fd >= 0 && (fstat(message->fd, &st) || !S_ISSOCK(st.st_mode)))
        return false;
    sockets_passed += message->fd >= 0;
    if (message->type == NET_REPLY)
        return message->len <= sizeof(uint16_t);
    if (message->type != NET_EVENT || message->len != sizeof *event || event->kind > NET_INCOMING)
        return false;
    link_event(EVENT_NET, message->id, message->status, event, sizeof *event, message->fd);
    return true;
}

const char *net_take_call(int socket, bool from_http)
{
    _Alignas(max_align_t) char payload[MESSAGE_PAYLOAD_MAX];
    struct request call;
    int error = request_receive(socket, &call, payload, MSG_DONTWAIT);

    if (error == -EAGAIN)
        return NULL;
    fd_close_at(&call.fd);

    bool is_barred = from_http && call.type >= CALL_OPEN;
    int result = error || is_barred ? -EPROTO : net_serve_call(call.type, payload, call.len);
    AUTO_CLOSE int fd = result ?: -1;

    if (result == -EPROTO ||
        channel_send(socket, &(struct message_header){.status = MIN(result, 0)}, NULL, 0, fd,
                     MSG_DONTWAIT))
        return error == -EPIPE ? "it has died" : "it broke the protocol";
    return NULL;
}

static void call_ready(struct watch *watch, unsigned events)
{
    const char *why = net_take_call(watch->fd, false);

    if (why)
        worker_stop(&net_worker, why);
}

static struct watch calls = {.ready = call_ready};

static void stopped(const char *why)
{
    const char *own_words = net_worker.helper.why;

    if (why)
        complain(0, "the network is down: cordon-net failed: %s", *own_words ? own_words : why);
    watch_stop(&calls);
    approval_withdraw_all(&net_topic);
    approval_withdraw_all(&http_topic);
    link_event(EVENT_NET, 0, 0, &(struct net_event){.kind = NET_DOWN}, sizeof(struct net_event),
               -1);
}

struct worker net_worker = {.hear = hear, .stopped = stopped, .error = -ENETDOWN};

static bool launch(void)
{
    AUTO_CLOSE int setup = memfd_holding(plan.net_setup.data, plan.net_setup.len);
    const struct text *proxies = &plan.proxy_setup;
    int ends[2], proxy = proxies->len ? memfd_holding(proxies->data, proxies->len) : 0;

    if (setup < 0 || proxy < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return false;

    AUTO_CLOSE int output = ends[1];

    calls.fd = ends[0];
    if (watch_set(&calls, EPOLLIN) || !worker_start(&net_worker, output))
        return false;
    /* The first job is sent at once, so its file need not last. */
    worker_submit(&net_worker, (struct job){ORDER_SETUP, .fd = setup, .lends_fd = true});
    if (proxies->len)
        worker_submit(&net_worker, (struct job){ORDER_PROXY, .fd = proxy});
    for (size_t i = 0; i < plan.port_count; i++)
        worker_submit(&net_worker, (struct job){ORDER_PUBLISH, .id = plan.ports[i].guest_port,
                                                .fd = plan.ports[i].listener});
    return true;
}

void net_start(void)
{
    static const char *args[] = {"cordon-net", NULL, NULL};

    if (net_worker.helper.args)
        return;
    /* Each connection is a descriptor, in the helper and on its way through the warden. */
    raise_limit(RLIMIT_NOFILE);
    args[1] = options->container ? NET_SHARED_ARGUMENT : NULL;
    net_worker.helper.args = args;
    if (!launch())
        stopped("it cannot be started");
}

static int refuse(const struct net_request *asked)
{
    struct attempt attempt;

    if (attempt_from_request(asked, &attempt))
        return -ENETUNREACH;
    return net_refuse(&attempt, (struct verdict){.kind = VERDICT_NO_RULE});
}

void serve_net(struct request *request)
{
    const struct net_request *asked = request->payload;
    bool has_reply = asked->operation != NET_CLOSE && asked->operation != NET_UNBIND;
    bool has_rules = options_open_network(options) || options->deny.count;

    if (has_rules && net_worker.bytes <= REQUEST_BYTES_MAX) {
        net_start();
        worker_submit(&net_worker,
                      (struct job){ORDER_REQUEST, .fd = -1, .payload = asked, .len = request->len,
                                   .done = has_reply ? job_pass_reply : NULL, .asker = *request});
    } else if (has_reply) {
        link_answer(request, has_rules ? -ENOBUFS : refuse(asked));
    }
}

/*
 * The helper gets the time that the relays' bytes take at --net-rate, and no more. It gets none if
 * the audit log has failed: that may have ended the run in the midst of a call, which it still
 * awaits.
 */
void net_finish(void)
{
    uint64_t rate = net_worker.runs ? options->net_rate : 0;
    uint64_t seconds = FINISH_SECONDS + (rate ? sockets_passed * RELAY_BYTES_MAX / rate : 0);
    nanos began = time_now();

    worker_submit(&net_worker, (struct job){ORDER_FINISH, .fd = -1});
    while (net_worker.jobs && !audit_has_failed() &&
           (uint64_t)((time_now() - began) / SECOND) < seconds) {
        struct pollfd ready[] = {{calls.fd, POLLIN, 0},
                                 {net_worker.channel.fd, POLLIN, 0},
                                 {http_calls.events ? http_calls.fd : -1, POLLIN, 0}};

        poll(ready, ARRAY_SIZE(ready), SECOND / MILLISECOND);
        if (ready[0].revents)
            call_ready(&calls, EPOLLIN);
        else if (ready[1].revents)
            worker_listen(&net_worker);
        else if (ready[2].revents)
            http_calls.ready(&http_calls, EPOLLIN);
    }
    worker_stop(&net_worker, NULL);
}
