#include "warden/net/helper.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/warden/channel.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/loop.h"
#include "warden/net/reports.h"

#define REQUEST_BYTES_MAX (32 * MIB) /* that wait for the helper */
#define FINISH_SECONDS    30
#define RELAY_BYTES_MAX   (128 * KIB) /* that a guest can leave unsent in one relay */

/* An order is kept until its reply has come. */
struct order {
    struct list link;
    struct message_header header;
    struct request asker; /* its type and id, if `has_reply` */
    bool has_reply;
    int fd;
    size_t len;
    char payload[];
};

static enum {
    NOT_STARTED,
    RUNNING,
    FINISHING, /* the sentry has gone */
    DOWN
} state;
static struct helper helper;
static struct watch messages, calls;
static struct list unsent, unanswered;
static size_t request_bytes;
static uint64_t net_rate, sockets_passed;

static void conclude(struct order *order, int status, const void *payload, size_t len, int fd)
{
    if (order->has_reply && state != FINISHING)
        link_reply(&order->asker, status, payload, len, fd);
    if (order->header.type == ORDER_REQUEST)
        request_bytes -= sizeof *order + order->len;
    if (order->fd >= 0)
        close(order->fd);
    list_remove(&order->link);
    free(order);
}

/* `why` is NULL if the run is over. */
static void shut_down(const char *why)
{
    char words[256] = "";

    if (why && helper.pid > 0 && pread(helper.refusal, words, sizeof words - 1, 0) > 0)
        why = words;
    if (why)
        complain(0, "the network is down: cordon-net failed: %s", why);
    helper_stop(&helper);
    watch_stop(&messages);
    watch_stop(&calls);
    net_withdraw_questions();
    list_for_each(order, &unanswered, struct order, link)
        conclude(order, -ENETDOWN, NULL, 0, -1);
    list_for_each(order, &unsent, struct order, link)
        conclude(order, -ENETDOWN, NULL, 0, -1);
    if (state == RUNNING)
        link_event(EVENT_NET, 0, 0, &(struct net_event){.kind = NET_DOWN}, sizeof(struct net_event),
                   -1);
    state = DOWN;
}

/* If the socket is full, a reply is due, and this is called again after that. */
static void send_orders(void)
{
    for (struct order *order; (order = list_first(&unsent, struct order, link));) {
        int error = channel_send(messages.fd, &order->header, order->payload, order->len, order->fd,
                                 MSG_DONTWAIT);
        if (error) {
            if (list_empty(&unanswered))
                shut_down("it takes no orders");
            return;
        }
        list_remove(&order->link);
        list_append(&unanswered, &order->link);
    }
}

static struct order *queue(enum net_order type, int status, const void *payload, size_t len, int fd)
{
    struct order *order = word_alloc_zeroed(sizeof *order + len);

    *order = (struct order){.header = {type, status, 0}, .fd = fd, .len = len};
    memcpy(order->payload, payload, len);
    list_append(&unsent, &order->link);
    return order;
}

void net_helper_order(enum net_order type, int status, const void *payload, size_t len, int fd)
{
    queue(type, status, payload, len, fd);
    if (state != NOT_STARTED)
        send_orders();
}

void net_helper_forward(const struct request *request, bool has_reply)
{
    if (state != RUNNING || request_bytes > REQUEST_BYTES_MAX) {
        if (has_reply)
            link_reply(request, state == RUNNING ? -ENOBUFS : -ENETDOWN, NULL, 0, -1);
        return;
    }
    struct order *order = queue(ORDER_REQUEST, 0, request->payload, request->len, -1);
    order->asker = (struct request){.type = request->type, .id = request->id};
    order->has_reply = has_reply;
    request_bytes += sizeof *order + order->len;
    send_orders();
}

static bool is_socket(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 && S_ISSOCK(st.st_mode);
}

/* False if it breaks the protocol. */
static bool take_message(const struct message_header *header, const void *payload, size_t len,
                         int fd)
{
    const struct net_event *event = payload;
    struct order *oldest = list_first(&unanswered, struct order, link);

    /* Lower numbers than an errno's would tell the sentry to park a call. */
    if (header->status > 0 || header->status < -EHWPOISON || (fd >= 0 && !is_socket(fd)))
        return false;
    sockets_passed += fd >= 0 && state == RUNNING;
    if (header->type == NET_EVENT && len == sizeof *event && event->kind <= NET_INCOMING) {
        if (state == RUNNING)
            link_event(EVENT_NET, header->id, header->status, payload, len, fd);
        return true;
    }
    if (header->type != NET_REPLY || !oldest || len > sizeof(uint16_t))
        return false;
    conclude(oldest, header->status, payload, len, fd);
    send_orders();
    return true;
}

static bool take_call(const struct message_header *header, const void *payload, size_t len)
{
    int fd = -1;
    struct message_header reply = {.status = net_serve_call(header->type, payload, len, &fd)};
    bool replied =
        reply.status != -EPROTO && channel_send(calls.fd, &reply, NULL, 0, fd, MSG_DONTWAIT) == 0;

    if (fd >= 0)
        close(fd);
    return replied;
}

static void on_ready(struct watch *watch, unsigned events)
{
    _Alignas(max_align_t) char payload[2 * PATH_MAX];
    struct message_header header;
    int fd;
    long len = channel_receive(watch->fd, &header, payload, sizeof payload, &fd, MSG_DONTWAIT);

    if (len == -EAGAIN)
        return;
    if (len < 0 || !(watch == &calls ? take_call(&header, payload, len)
                                     : take_message(&header, payload, len, fd)))
        shut_down(len == -EPIPE ? "it has died" : "it broke the protocol");
    if (fd >= 0)
        close(fd);
}

/* Returns the helper's end, or -1. */
static int open_channel(struct watch *watch)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -1;
    *watch = (struct watch){.fd = ends[0], .ready = on_ready};
    return ends[1];
}

void net_helper_start(const struct options *options)
{
    static const char *args[] = {"cordon-net", NULL, NULL};
    struct rlimit limit;

    if (state != NOT_STARTED)
        return;
    /* Each connection is a descriptor, in the helper and on its way through the warden. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    net_rate = options->net_rate;
    args[1] = options->container ? NET_SHARED_ARGUMENT : NULL;
    helper.args = args;

    int input = open_channel(&messages), output = open_channel(&calls);
    bool failed = input < 0 || output < 0 || helper_start(&helper, input, output) ||
                  watch_set(&messages, EPOLLIN) || watch_set(&calls, EPOLLIN);
    close(input);
    close(output);
    if (failed) {
        shut_down("it cannot be started");
        return;
    }
    state = RUNNING;
    send_orders();
}

/* The helper gets the time that the relays' bytes take at --net-rate, and no more. */
void net_helper_finish(void)
{
    uint64_t seconds =
        FINISH_SECONDS + (net_rate ? sockets_passed * RELAY_BYTES_MAX / net_rate : 0);
    nanos began = time_now();

    if (state != RUNNING)
        return;
    state = FINISHING;
    net_helper_order(ORDER_FINISH, 0, "", 0, -1);
    while (!list_empty(&unanswered) && (uint64_t)((time_now() - began) / SECOND) < seconds) {
        struct pollfd ready[] = {{calls.fd, POLLIN, 0}, {messages.fd, POLLIN, 0}};
        if (poll(ready, ARRAY_SIZE(ready), SECOND / MILLISECOND) > 0)
            on_ready(ready[0].revents ? &calls : &messages, EPOLLIN);
    }
    if (state != DOWN)
        shut_down(NULL);
}
