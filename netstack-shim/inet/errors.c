#include "netstack-shim/inet/udp.h"

#include <errno.h>
#include <linux/errqueue.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "base/heap.h"
#include "netstack-shim/core/control.h"

#define QUOTED_BYTES_MAX 520 /* what an ICMP message has room for */
#define QUEUED_MAX       128

struct refusal {
    struct list link;
    struct endpoint peer;
    int error;
    size_t len;
    char data[QUOTED_BYTES_MAX];
};

bool errors_wanted(struct socket *socket, struct in6_addr peer)
{
    return ip_is_v4(peer) ? option(socket, IP_RECVERR) : option(socket, IPV6_RECVERR);
}

void errors_add(struct socket *socket, struct endpoint peer, int error, struct io *data)
{
    struct refusal *refusal = socket->error_count < QUEUED_MAX ? heap_new(struct refusal) : NULL;
    if (!refusal)
        return;
    long len = data && data->left ? io_get(data, refusal->data, sizeof refusal->data) : 0;
    refusal->len = MAX(len, 0);
    refusal->peer = peer;
    refusal->error = error;
    list_append(&socket->errors, &refusal->link);
    socket->error_count++;
}

static void drop(struct socket *socket, struct refusal *refusal)
{
    list_remove(&refusal->link);
    socket->error_count--;
    heap_free(refusal);
}

/* As the ICMP message from the peer would have put it. */
static void describe(struct socket *socket, const struct refusal *refusal, struct message *message)
{
    bool v4 = ip_is_v4(refusal->peer.ip), by_port = refusal->error == ECONNREFUSED;
    struct {
        struct sock_extended_err error;
        union inet_sockaddr offender;
    } report = {.error.ee_errno = refusal->error};

    report.error.ee_origin = v4 ? SO_EE_ORIGIN_ICMP : SO_EE_ORIGIN_ICMP6;
    report.error.ee_type = v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH;
    if (v4)
        report.error.ee_code = by_port ? ICMP_PORT_UNREACH : ICMP_HOST_UNREACH;
    else
        report.error.ee_code = by_port ? ICMP6_DST_UNREACH_NOPORT : ICMP6_DST_UNREACH_ADDR;
    size_t len = sizeof report.error + endpoint_to_sockaddr((struct endpoint){refusal->peer.ip, 0},
                                                            socket->domain, &report.offender);
    if (socket->domain == AF_INET)
        control_put(message, SOL_IP, IP_RECVERR, &report, len);
    else
        control_put(message, SOL_IPV6, IPV6_RECVERR, &report, len);
}

long errors_receive(struct socket *socket, struct message *message)
{
    struct refusal *refusal = list_first(&socket->errors, struct refusal, link);
    if (!refusal) {
        message->flags |= MSG_DONTWAIT;
        return -EAGAIN;
    }
    long len = refusal->len && message->data->left
                   ? io_put(message->data, refusal->data, refusal->len)
                   : 0;
    message->result_flags |= MSG_ERRQUEUE | (len < (long)refusal->len ? MSG_TRUNC : 0);
    if (message->address)
        *message->address = inet_address(socket, refusal->peer);
    describe(socket, refusal, message);

    const struct refusal *next = list_next(&socket->errors, refusal, link);
    socket->error = next ? next->error : 0;
    drop(socket, refusal);
    return len;
}

void errors_clear(struct socket *socket)
{
    list_for_each(refusal, &socket->errors, struct refusal, link)
        drop(socket, refusal);
}
