/* Starting cordon-http. Its stdin then goes to cordon-net, and the warden hears only its calls. */
#include "abi/helpers/http.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "warden/net/net.h"
#include "warden/net/reports.h"
#include "warden/services/plan.h"

static struct helper helper = {.args = (const char *const[]){"cordon-http", NULL}};
static int channel = -1;

int http_fail(const char *why)
{
    watch_stop(&http_calls);
    helper_stop(&helper);
    approval_withdraw_all(&http_topic);
    return complain(-ENETDOWN, "cordon-http failed: %s", *helper.why ? helper.why : why);
}

static void call_ready(struct watch *watch, unsigned events)
{
    const char *why = net_take_call(watch->fd, true);

    if (why)
        http_fail(why);
}

struct watch http_calls = {.fd = -1, .ready = call_ready};

int http_order(uint32_t order, const struct text *file)
{
    AUTO_CLOSE int fd = memfd_holding(file->data, file->len);
    int ends[2];

    if (channel == -1 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        http_calls.fd = ends[0];
        channel = helper_connect(&helper, SOCK_SEQPACKET, ends[1]);
        close(ends[1]);
    }
    if (fd < 0 || channel_send(channel, &(struct message_header){.type = order}, NULL, 0, fd, 0))
        return -ENETDOWN;
    return channel;
}

int http_release_channel(void)
{
    int fd = http_order(HTTP_SETUP, &plan.net_setup);

    channel = -EBADF;
    return http_calls.fd < 0 ? fd : watch_set(&http_calls, EPOLLIN) ?: fd;
}
