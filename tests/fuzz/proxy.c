/*
 * A proxy's answers, and the HTTP that a guest has forwarded. However that is cut into pieces, the
 * proxy gets at most one request, and it is for the host that was judged.
 */
#include <errno.h>
#include <http_parser.h>
#include <unistd.h>

#include "base/loop.h"
#include "helpers/net/proxy/bridge.h"
#include "helpers/net/proxy/tunnel.h"
#include "tests/fuzz/world.h"

#define INPUT_MAX (64 * KIB) /* which a socket takes at once */

static const struct attempt attempt = {ATTEMPT_TCP, "far.test", .to.port = 80};
static struct rewriter *forwarder;
static struct watch *watched;
static unsigned requests;

int __wrap_bridge_start(int fd, SSL *ssl, struct rewriter *rewriter)
{
    forwarder = rewriter;
    return 0;
}

int __wrap_watch_set(struct watch *watch, unsigned events)
{
    watched = watch;
    return 0;
}

static int complain(const struct attempt *about, uint32_t failure)
{
    return -EACCES;
}

static int on_url(http_parser *parser, const char *url, size_t len)
{
    static const char start[] = "http://far.test/";

    REQUIRE(!requests++ && len >= strlen(start) && memcmp(url, start, strlen(start)) == 0);
    return 0;
}

static void forward(const struct proxy *proxy, const char *bytes, size_t len, size_t piece)
{
    AUTO_TEXT struct text sent = {0}, received = {0};
    bool asks = true, answers = true;
    http_parser parser;

    if (forward_start(-1, proxy, &attempt, complain))
        return;
    for (size_t at = 0, kept = 0; at < len; at += piece, kept = sent.len) {
        asks = asks && forwarder->request(forwarder, bytes + at, MIN(piece, len - at), &sent);
        answers =
            answers && forwarder->response(forwarder, bytes + at, MIN(piece, len - at), &received);
        sent.len = asks ? sent.len : kept; /* a bridge sends none of it */
    }
    forwarder->release(forwarder);
    requests = 0;
    http_parser_init(&parser, HTTP_REQUEST);
    if (sent.len && !sent.failed)
        http_parser_execute(&parser, &(http_parser_settings){.on_url = on_url}, sent.data,
                            sent.len);
    REQUIRE(!parser.http_errno || parser.http_errno == HPE_HEADER_OVERFLOW);
}

static void on_done(void *context, int result)
{
    watched = NULL;
    if (result >= 0)
        close(result);
}

static void tunnel(const struct proxy *proxy, const void *bytes, size_t len)
{
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    REQUIRE(write(ends[1], bytes, len) == (ssize_t)len && shutdown(ends[1], SHUT_WR) == 0);
    watched = NULL;
    if (tunnel_start(ends[0],
                     (struct tunnel_order){proxy, &attempt, false, complain, on_done, NULL}))
        for (int turns = 0; watched; watched->ready(watched, 0))
            REQUIRE(turns++ < 100);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    static const struct proxy http = {PROXY_HTTP, .user = "me"},
                              socks = {PROXY_SOCKS5H, .user = "me"};

    if (!len || len > INPUT_MAX)
        return 0;
    world_begin();
    forward(&http, (const char *)data + 1, len - 1, data[0] + 1);
    tunnel(&http, data + 1, len - 1);
    tunnel(&socks, data + 1, len - 1);
    world_end();
    return 0;
}
