/* Plays a broken sentry against the warden and cordon-net's code, with servers of its own. */
#include <criterion/criterion.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "abi/warden/channel.h"
#include "abi/warden/net.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/loop.h"
#include "cmd/plan/plan.h"
#include "helpers/net/orders.h"
#include "warden/net/net.h"
#include "warden/services/plan.h"

#define EVIL_REQUEST "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"

struct server {
    int fd;
    struct sockaddr_in address;
};

static int requests[2], events[2], to_helper;
static pid_t helper_pid;
static struct server tcp, udp, tcp_decoy, udp_decoy;

static struct server server_new(int type)
{
    struct server server = {socket(AF_INET, type, 0),
                            {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    socklen_t len = sizeof server.address;

    cr_assert_eq(bind(server.fd, (struct sockaddr *)&server.address, len), 0);
    cr_assert_eq(getsockname(server.fd, (struct sockaddr *)&server.address, &len), 0);
    cr_assert(type == SOCK_DGRAM || listen(server.fd, 8) == 0);
    return server;
}

/* The helper is a copy of this process with no wall, made before the warden has an event loop. */
static void fork_helper(void)
{
    struct message_header header;
    int ends[2], fd;

    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    to_helper = ends[0];
    if ((helper_pid = fork()))
        return;
    close(to_helper);
    for (int stream = STDIN_FILENO; stream <= STDOUT_FILENO; stream++)
        if (channel_receive(ends[1], &header, NULL, 0, &fd, 0) < 0 || dup2(fd, stream) < 0)
            _exit(1);
    close_range(STDERR_FILENO, ~0U, 0);
    loop_lock();
    if (loop_init() || orders_start(STDIN_FILENO, false))
        _exit(1);
    loop_run();
}

/* These three are in place of base/host/helper.c. */
int helper_start(struct helper *helper, int input, int output)
{
    return -ENOSYS;
}

int helper_connect(struct helper *helper, int type, int output)
{
    const struct message_header header = {0};
    int ends[2];

    cr_assert_eq(socketpair(AF_UNIX, type, 0, ends), 0);
    return channel_send(to_helper, &header, NULL, 0, ends[1], 0)
               ?: channel_send(to_helper, &header, NULL, 0, output, 0) ?: ends[0];
}

void helper_stop(struct helper *helper)
{
    kill(helper_pid, SIGKILL);
}

static void *run_warden(void *unused)
{
    loop_lock();
    loop_run();
}

static void start_warden(void)
{
    static char by_name[32], by_alias[48];
    static const char *allow[] = {by_name, by_alias}, *pins[] = {"good.test:127.0.0.1"};
    static struct options given = {.allow = {allow, 2}, .add_hosts = {pins, 1}};

    fork_helper();
    tcp = server_new(SOCK_STREAM);
    udp = server_new(SOCK_DGRAM);
    do
        tcp_decoy = server_new(SOCK_STREAM);
    while (tcp_decoy.address.sin_port == udp.address.sin_port);
    udp_decoy = server_new(SOCK_DGRAM);
    sprintf(by_name, "good.test:%u", ntohs(tcp.address.sin_port));
    sprintf(by_alias, HOST_ALIAS ":%u", ntohs(udp.address.sin_port));

    messaging.quiet = true;
    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, requests), 0);
    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, events), 0);
    cr_assert_eq(loop_init(), 0);
    options = plan.options = &given;
    cr_assert_eq(plan_network(&plan), 0);
    cr_assert_eq(link_start(requests[1], events[1], serve_net), 0);
    cr_assert_eq(pthread_create(&(pthread_t){0}, NULL, run_warden, NULL), 0);
}

TestSuite(broken_sentry, .init = start_warden, .timeout = 60);

/* A descriptor if the message has one, and otherwise its status. */
static int next_message(int socket)
{
    struct message_header header;
    char payload[HOST_NAME_BYTES];
    int fd;

    cr_assert_geq(channel_receive(socket, &header, payload, sizeof payload, &fd, 0), 0);
    return fd >= 0 ? fd : header.status;
}

static int ask_raw(const void *payload, size_t len)
{
    struct message_header header = {.type = REQUEST_NET};
    cr_assert_eq(channel_send(requests[0], &header, payload, len, -1, 0), 0);
    return next_message(requests[0]);
}

static int ask(enum net_operation operation, const char *name, struct server to)
{
    struct net_request request = {.operation = operation};
    request.to = (struct endpoint){ip_from_v4(INADDR_LOOPBACK), ntohs(to.address.sin_port)};
    strcpy(request.name, name);
    return ask_raw(&request, sizeof request);
}

static int open_with(const char *text)
{
    struct {
        struct net_request request;
        char bytes[64];
    } opening = {.request.operation = NET_OPENING};
    strcpy(opening.bytes, text);
    return ask_raw(&opening, sizeof opening.request + strlen(text));
}

static int connect_by_name(void)
{
    cr_assert_eq(ask(NET_CONNECT, "good.test", tcp), 0);
    return next_message(events[0]);
}

static bool is_silent(struct server server)
{
    return poll(&(struct pollfd){.fd = server.fd, .events = POLLIN}, 1, 0) == 0;
}

Test(broken_sentry, cannot_ask_for_what_no_rule_allows)
{
    struct net_request unterminated = {.operation = NET_CONNECT, .to.port = 1};
    memset(unterminated.name, 'a', sizeof unterminated.name);

    cr_assert_eq(ask(NET_CONNECT, "", tcp), -EACCES);
    cr_assert_eq(ask(NET_CONNECT, "good.test", tcp_decoy), -EACCES);
    cr_assert_eq(ask(NET_CONNECT, "good.test", (struct server){0}), -ECONNREFUSED);
    cr_assert_eq(ask(NET_CONNECT, "127.1", tcp), -EINVAL);
    cr_assert_eq(ask(NET_DATAGRAMS, HOST_ALIAS, udp_decoy), -EACCES);
    cr_assert_eq(ask(99, "good.test", tcp), -EINVAL);
    cr_assert_eq(ask_raw(&unterminated, sizeof unterminated), -EINVAL);
    cr_assert_eq(open_with("hello\n"), -ENOTCONN);
    cr_assert(is_silent(tcp) && is_silent(tcp_decoy));
}

Test(broken_sentry, cannot_write_past_the_name_check)
{
    int guarded = connect_by_name(), client = accept(tcp.fd, NULL, NULL);
    char byte;

    cr_assert_gt(write(guarded, EVIL_REQUEST, strlen(EVIL_REQUEST)), 0);
    cr_assert_eq(write(client, "!", 1), 1);
    cr_assert_eq(poll(&(struct pollfd){.fd = guarded, .events = POLLIN}, 1, -1), 1);
    cr_assert_eq(open_with("GET / HTTP/1.1\r\n"), 0);
    cr_assert_eq(open_with("Host: evil.test\r\n\r\n"), -EACCES);
    cr_assert_eq(open_with("hello\n"), -ENOTCONN);
    cr_assert_eq(read(client, &byte, 1), 0);
}

/* The sentry's filter refuses MSG_FASTOPEN as well. */
Test(broken_sentry, cannot_reconnect_a_socket_that_was_reset)
{
    connect_by_name();
    int fd = open_with("hello\n"), client = accept(tcp.fd, NULL, NULL);

    cr_assert_eq(recv(client, &(char){0}, 1, 0), 1);
    close(client);
    cr_assert_eq(poll(&(struct pollfd){.fd = fd}, 1, -1), 1);
    for (int i = 0; i < 3; i++)
        cr_assert_eq(sendto(fd, "x", 1, MSG_FASTOPEN | MSG_NOSIGNAL,
                            (struct sockaddr *)&tcp_decoy.address, sizeof tcp_decoy.address),
                     -1);
    cr_assert(errno != EINPROGRESS && errno != EALREADY && is_silent(tcp_decoy));
}

Test(broken_sentry, cannot_readdress_a_datagram)
{
    int relay = ask(NET_DATAGRAMS, HOST_ALIAS, udp);
    struct net_datagram datagram = {
        {ip_from_v4(INADDR_LOOPBACK), ntohs(udp_decoy.address.sin_port)}, .bytes = "x"};
    char got[8];

    cr_assert_eq(sendto(relay, &datagram, DATAGRAM_HEADER + 1, 0,
                        (struct sockaddr *)&udp_decoy.address, sizeof udp_decoy.address),
                 DATAGRAM_HEADER + 1);
    cr_assert_eq(recv(udp.fd, got, sizeof got, 0), 1);
    cr_assert(is_silent(udp_decoy));
}
