#include "helpers/net/proxy/tunnel.h"

#include <errno.h>
#include <http_parser.h>
#include <openssl/err.h>
#include <sys/epoll.h>

#include "base/host/descriptor.h"
#include "base/loop.h"
#include "helpers/net/proxy/bridge.h"

#define PATIENCE (2 * 60 * SECOND) /* as long as Linux tries to connect */

enum {
    SOCKS_VERSION = 5,
    SOCKS_LOGIN_VERSION = 1,
    SOCKS_CONNECT = 1,
    SOCKS_REPLY_START = 5, /* bytes, up to the first of the address */

    SOCKS_NO_LOGIN = 0,
    SOCKS_PASSWORD = 2,

    SOCKS_IPV4 = 1,
    SOCKS_NAME = 3,
    SOCKS_IPV6 = 4,

    SOCKS_FORBIDDEN = 2,
    SOCKS_NO_NETWORK = 3,
    SOCKS_REFUSED = 5,
    SOCKS_TIMED_OUT = 6,
};

/* Returns -EAGAIN to be called again when the socket is ready, 0 when it is over, or -errno. */
typedef int stage(struct tunnel *tunnel);

struct tunnel {
    struct tunnel_order order;
    struct watch watch;
    struct timer timer;
    stage *next;
    SSL *ssl;
    http_parser parser;
    uint8_t reply[SOCKS_REPLY_START + UINT8_MAX + sizeof(uint16_t)];
    size_t reply_len;
};

static int fail(struct tunnel *tunnel, uint32_t failure)
{
    return tunnel->order.complain(tunnel->order.attempt, failure);
}

/* Each message is small, and follows the answer to the last, so the socket has room. */
static int say(struct tunnel *tunnel, struct text *message, stage *next)
{
    if (message->failed)
        return -ENOBUFS;
    if (send(tunnel->watch.fd, message->data, message->len, MSG_NOSIGNAL) != (ssize_t)message->len)
        return fail(tunnel, PROXY_BROKEN);
    tunnel->next = next;
    tunnel->reply_len = 0;
    return watch_set(&tunnel->watch, EPOLLIN) ?: -EAGAIN;
}

/* Reads until `reply` has `len` bytes. */
static int hear(struct tunnel *tunnel, size_t len)
{
    while (tunnel->reply_len < len) {
        ssize_t got =
            recv(tunnel->watch.fd, tunnel->reply + tunnel->reply_len, len - tunnel->reply_len, 0);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? -EAGAIN : fail(tunnel, PROXY_BROKEN);
        tunnel->reply_len += got;
    }
    return 0;
}

static void put_counted(struct text *message, const char *string)
{
    text_append(message, &(uint8_t){strlen(string)}, 1);
    text_append(message, string, strlen(string));
}

static int socks_hear_outcome(struct tunnel *tunnel)
{
    const uint8_t *reply = tunnel->reply;
    int error = hear(tunnel, 2);

    if (error || reply[0] != SOCKS_VERSION)
        return error ?: fail(tunnel, PROXY_BROKEN);
    if (reply[1] == SOCKS_FORBIDDEN)
        return fail(tunnel, PROXY_FORBIDS);
    if (reply[1])
        return reply[1] == SOCKS_REFUSED      ? -ECONNREFUSED
               : reply[1] == SOCKS_NO_NETWORK ? -ENETUNREACH
               : reply[1] == SOCKS_TIMED_OUT  ? -ETIMEDOUT
                                              : -EHOSTUNREACH;
    if ((error = hear(tunnel, SOCKS_REPLY_START)))
        return error;

    size_t address_len = reply[3] == SOCKS_IPV4   ? sizeof(struct in_addr)
                         : reply[3] == SOCKS_IPV6 ? sizeof(struct in6_addr)
                         : reply[3] == SOCKS_NAME ? 1U + reply[4]
                                                  : 0;
    return address_len ? hear(tunnel, SOCKS_REPLY_START - 1 + address_len + sizeof(uint16_t))
                       : fail(tunnel, PROXY_BROKEN);
}

static int socks_connect(struct tunnel *tunnel)
{
    const struct attempt *attempt = tunnel->order.attempt;
    const struct in6_addr *ip = &attempt->to.ip;
    uint8_t type = !attempt->resolved ? SOCKS_NAME : ip_is_v4(*ip) ? SOCKS_IPV4 : SOCKS_IPV6;
    AUTO_TEXT struct text message = {0};

    text_append(&message, (uint8_t[]){SOCKS_VERSION, SOCKS_CONNECT, 0, type}, 4);
    if (type == SOCKS_NAME)
        put_counted(&message, attempt->name);
    else if (type == SOCKS_IPV4)
        text_append(&message, &ip->s6_addr32[3], sizeof(struct in_addr));
    else
        text_append(&message, ip, sizeof *ip);
    text_append(&message, &(uint16_t){htons(attempt->to.port)}, sizeof(uint16_t));
    return say(tunnel, &message, socks_hear_outcome);
}

static int socks_hear_login(struct tunnel *tunnel)
{
    int error = hear(tunnel, 2);
    return error ?: tunnel->reply[1] ? fail(tunnel, PROXY_WANTS_LOGIN) : socks_connect(tunnel);
}

static int socks_hear_method(struct tunnel *tunnel)
{
    const struct proxy *proxy = tunnel->order.proxy;
    AUTO_TEXT struct text message = {0};
    int error = hear(tunnel, 2);

    if (error || tunnel->reply[0] != SOCKS_VERSION)
        return error ?: fail(tunnel, PROXY_BROKEN);
    if (tunnel->reply[1] == SOCKS_NO_LOGIN)
        return socks_connect(tunnel);
    if (tunnel->reply[1] != SOCKS_PASSWORD || !proxy->user[0])
        return fail(tunnel, PROXY_WANTS_LOGIN);
    text_append(&message, &(uint8_t){SOCKS_LOGIN_VERSION}, 1);
    put_counted(&message, proxy->user);
    put_counted(&message, proxy->password);
    return say(tunnel, &message, socks_hear_login);
}

static int socks_greet(struct tunnel *tunnel)
{
    uint8_t methods = tunnel->order.proxy->user[0] ? 2 : 1;
    AUTO_TEXT struct text message = {0};

    text_append(&message, (uint8_t[]){SOCKS_VERSION, methods, SOCKS_NO_LOGIN, SOCKS_PASSWORD},
                2 + methods);
    return say(tunnel, &message, socks_hear_method);
}

/* The other well-known ports are not for HTTP, and their clients are better told at once. */
static int http_judge(struct tunnel *tunnel, unsigned status)
{
    uint16_t port = tunnel->order.attempt->to.port;
    uint32_t failure = failure_of_status(status);
    bool is_refusal =
        failure != PROXY_WANTS_LOGIN && status >= HTTP_STATUS_BAD_REQUEST &&
        (status < HTTP_STATUS_INTERNAL_SERVER_ERROR || status == HTTP_STATUS_NOT_IMPLEMENTED);

    if (status >= HTTP_STATUS_OK && status < HTTP_STATUS_MULTIPLE_CHOICES)
        return 0;
    if (is_refusal && (port == HTTP_PORT || port >= IPPORT_RESERVED))
        return TUNNEL_TRY_FORWARDING;
    return fail(tunnel, failure);
}

static int stop_parsing(http_parser *parser)
{
    return -1;
}

static int http_hear(struct tunnel *tunnel)
{
    static const http_parser_settings callbacks = {.on_headers_complete = stop_parsing};
    http_parser *parser = &tunnel->parser;
    char bytes[4 * KIB];
    ssize_t len = recv(tunnel->watch.fd, bytes, sizeof bytes, MSG_PEEK);

    if (len <= 0)
        return len < 0 && errno == EAGAIN ? -EAGAIN : fail(tunnel, PROXY_BROKEN);

    /* The parser stops on a head's last byte. */
    size_t taken = http_parser_execute(parser, &callbacks, bytes, len);
    bool is_whole = parser->http_errno == HPE_CB_headers_complete;

    if ((parser->http_errno && !is_whole) ||
        recv(tunnel->watch.fd, bytes, taken + is_whole, 0) != (ssize_t)(taken + is_whole))
        return fail(tunnel, PROXY_BROKEN);
    return is_whole ? http_judge(tunnel, parser->status_code) : -EAGAIN;
}

static int http_ask(struct tunnel *tunnel)
{
    AUTO_TEXT struct text message = {0};

    if (tunnel->order.forwards)
        return 0;
    text_printf(&message, "CONNECT ");
    route_put_target(&message, tunnel->order.attempt);
    text_printf(&message, " HTTP/1.1\r\nHost: ");
    route_put_target(&message, tunnel->order.attempt);
    text_printf(&message, "\r\nUser-Agent: cordon\r\n");
    route_put_login(&message, tunnel->order.proxy);
    text_printf(&message, "\r\n");
    http_parser_init(&tunnel->parser, HTTP_RESPONSE);
    return say(tunnel, &message, http_hear);
}

/* Once TLS is up, a bridge has it, and the rest is as with any HTTP proxy. */
static int tls_shake_hands(struct tunnel *tunnel)
{
    if (!tunnel->ssl && !(tunnel->ssl = route_tls_client(tunnel->order.proxy, tunnel->watch.fd)))
        return -ENOBUFS;
    ERR_clear_error();

    int error = SSL_get_error(tunnel->ssl, SSL_connect(tunnel->ssl));

    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return watch_set(&tunnel->watch, error == SSL_ERROR_WANT_READ ? EPOLLIN : EPOLLOUT)
                   ?: -EAGAIN;
    if (error)
        return fail(tunnel, SSL_get_verify_result(tunnel->ssl) ? PROXY_UNTRUSTED : PROXY_BROKEN);
    watch_stop(&tunnel->watch);
    tunnel->watch.fd = bridge_start(tunnel->watch.fd, TAKE(tunnel->ssl), NULL);
    return tunnel->watch.fd < 0 ? tunnel->watch.fd : http_ask(tunnel);
}

/* Frees the tunnel, and returns its socket, or a negative number. */
static int dissolve(struct tunnel *tunnel)
{
    int fd = tunnel->watch.fd;

    timer_cancel(&tunnel->timer);
    watch_stop(&tunnel->watch);
    SSL_free(tunnel->ssl);
    free(tunnel);
    return fd;
}

void tunnel_cancel(struct tunnel *tunnel)
{
    fd_close_at(&(int){dissolve(tunnel)});
}

static void conclude(struct tunnel *tunnel, int error)
{
    struct tunnel_order order = tunnel->order;
    int fd = dissolve(tunnel);

    if (error)
        fd_close_at(&fd);
    else if (order.forwards)
        fd = forward_start(fd, order.proxy, order.attempt, order.complain);
    order.done(order.context, error ?: fd);
}

static void on_ready(struct watch *watch, unsigned events)
{
    struct tunnel *tunnel = container_of(watch, struct tunnel, watch);
    int error = tunnel->next(tunnel);

    if (error != -EAGAIN)
        conclude(tunnel, error);
}

static void on_timeout(struct timer *timer)
{
    conclude(container_of(timer, struct tunnel, timer), -ETIMEDOUT);
}

struct tunnel *tunnel_start(int fd, struct tunnel_order order)
{
    static stage *const first[] = {[PROXY_HTTP] = http_ask,
                                   [PROXY_HTTPS] = tls_shake_hands,
                                   [PROXY_SOCKS5] = socks_greet,
                                   [PROXY_SOCKS5H] = socks_greet};
    struct tunnel *tunnel = malloc(sizeof *tunnel);

    if (!tunnel) {
        close(fd);
        return NULL;
    }
    *tunnel = (struct tunnel){order, .watch = {.fd = fd, .ready = on_ready},
                              .timer.fire = on_timeout, .next = first[order.proxy->kind]};
    timer_arm(&tunnel->timer, time_now() + PATIENCE);
    if (watch_set(&tunnel->watch, EPOLLOUT) == 0)
        return tunnel;
    tunnel_cancel(tunnel);
    return NULL;
}
