/*
 * A guest and a server take turns to say anything, in any pieces, to a real session of cordon-http
 * whose TLS has been left out. The server must not find a request that the rules deny, nor the
 * secret unless it was verified. The guest must not find the secret, however it is framed.
 */
#include <errno.h>
#include <http_parser.h>
#include <nghttp2/nghttp2.h>
#include <signal.h>
#include <unistd.h>

#include "base/host/words.h"
#include "helpers/http/exchange/exchange.h"
#include "helpers/http/secrets/vault.h"
#include "helpers/http/session.h"
#include "helpers/net/warden.h"
#include "tests/fuzz/world.h"

#define SECRET      "Zq7/Lw+9tVx2Kd8RbN4m"
#define PLACEHOLDER "cordon0123456789abcd"
#define STREAMS     4 /* whose bodies are put together */

enum {
    VERIFIED = 1,
    TO_PROXY = 2,
    ASKING = 4
};
enum {
    GUEST_SAYS,
    SERVER_SAYS,
    GUEST_ENDS,
    SERVER_ENDS,
    USER_ALLOWS,
    USER_REFUSES,
    STEP_KINDS
};

static unsigned mode;
static struct net_report question;
static struct side {
    int fd;
    char heard[1 << 20];
    size_t len;
} guest, server;
static struct {
    char bytes[sizeof guest.heard];
    size_t len;
} bodies[STREAMS];

int __wrap_warden_call(enum net_call call, const void *payload, size_t len)
{
    const struct net_report *report = payload;

    REQUIRE(len == sizeof *report && attempt_request_is_text(&report->attempt));
    REQUIRE(report->verdict.kind != VERDICT_FAULT || report->verdict.rule < FAULT_COUNT);
    question = call == CALL_ASK ? *report : question;
    return call == CALL_REFUSE ? -EACCES : 0;
}

SSL_CTX *__wrap_SSL_CTX_new(const SSL_METHOD *method)
{
    return NULL;
}

int __real_wire_open(struct wire *wire, int fd, void (*ready)(struct watch *, unsigned));

/* The guest's is the first, and comes with the session. */
int __wrap_wire_open(struct wire *wire, int fd, void (*ready)(struct watch *, unsigned))
{
    if (mode & VERIFIED && fd == guest.fd + 1) {
        struct session *session = container_of(wire, struct session, guest);

        strcpy(session->origin.verified, "api.test");
        session->origin.secrets = 1;
        session_enter(session, &http1_stage);
    }
    return __real_wire_open(wire, fd, ready);
}

static void start(void)
{
    static const char *const texts[] = {"api.test", "proxy.test", "GET other.test/a*",
                                        "DELETE api.test/*", "* api.test/admin"};
    static const char secrets[] = "value=" SECRET "\0placeholder=" PLACEHOLDER;
    static struct rule parsed[ARRAY_SIZE(texts)];
    struct attempt attempt = {.kind = ATTEMPT_TCP};
    int guests[2], servers[2];

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        REQUIRE(!rule_parse(texts[i], &parsed[i]));
    rules = (struct policy){parsed, parsed + 3, .allow_count = 3, .deny_count = 2};
    net_settings.asking = mode & ASKING;
    vault_load((struct fields){secrets, sizeof secrets});
    sessions_limit(100);
    signal(SIGPIPE, SIG_IGN);
    REQUIRE(loop_init() == 0);
    loop_lock();
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, guests) == 0 &&
            socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, servers) == 0);
    guest.fd = guests[0];
    server.fd = servers[0];
    REQUIRE(guests[1] == guest.fd + 1);
    guest.len = server.len = 0;
    attempt_aim(&attempt, mode & TO_PROXY ? "proxy.test" : "api.test", 80);
    world_allow_failures();
    session_start(2, &attempt, 0, guests[1], servers[1]);
}

static void listen_to(struct side *side)
{
    for (ssize_t len;
         (len = read(side->fd, side->heard + side->len, sizeof side->heard - side->len)) > 0;)
        side->len += len;
}

static bool has_secret(const char *bytes, size_t len)
{
    return memmem(bytes, len, SECRET, strlen(SECRET));
}

static void keep_body(size_t stream, const void *bytes, size_t len)
{
    if (stream < STREAMS) {
        memcpy(bodies[stream].bytes + bodies[stream].len, bytes, len);
        bodies[stream].len += len;
    }
}

static int on_response_body(http_parser *parser, const char *bytes, size_t len)
{
    keep_body(0, bytes, len);
    return 0;
}

static int on_response_end(http_parser *parser)
{
    REQUIRE(!has_secret(bodies[0].bytes, bodies[0].len));
    bodies[0].len = 0;
    return 0;
}

static void check_guest(bool is_http2)
{
    const http_parser_settings callbacks = {.on_body = on_response_body,
                                            .on_message_complete = on_response_end};
    struct cursor frames = cursor_over(guest.heard, is_http2 ? guest.len : 0);
    http_parser parser;

    for (size_t i = 0; i < STREAMS; i++)
        bodies[i].len = 0;
    http_parser_init(&parser, HTTP_RESPONSE);
    http_parser_execute(&parser, &callbacks, guest.heard, guest.len);
    while (cursor_left(&frames) && !frames.failed) {
        size_t len = cursor_be(&frames, 3), type = cursor_be(&frames, 2) >> 8;
        size_t stream = cursor_be(&frames, 4) / 2;
        const uint8_t *payload = cursor_take(&frames, len);

        if (!frames.failed && type == NGHTTP2_DATA)
            keep_body(stream, payload, len);
    }
    REQUIRE(!has_secret(guest.heard, guest.len));
    for (size_t i = 0; i < STREAMS; i++)
        REQUIRE(!has_secret(bodies[i].bytes, bodies[i].len));
}

static int on_target(http_parser *parser, const char *target, size_t len)
{
    REQUIRE(parser->method != HTTP_DELETE);
    REQUIRE(len != strlen("/admin") || memcmp(target, "/admin", len) != 0);
    return 0;
}

static int on_field(nghttp2_session *library, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_len, const uint8_t *value, size_t len, uint8_t flags, void *unused)
{
    REQUIRE(*name != ':' || !word_among((char *)value, "DELETE", "/admin"));
    REQUIRE(mode & VERIFIED || !has_secret((char *)value, len));
    return 0;
}

static void check_server(bool is_http2)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *library;
    http_parser parser;

    if (!is_http2) {
        http_parser_init(&parser, HTTP_REQUEST);
        http_parser_execute(&parser, &(http_parser_settings){.on_url = on_target}, server.heard,
                            server.len);
        return;
    }
    REQUIRE(!nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    REQUIRE(!nghttp2_session_server_new(&library, callbacks, NULL));
    nghttp2_session_mem_recv(library, (uint8_t *)server.heard, server.len);
    nghttp2_session_del(library);
    nghttp2_session_callbacks_del(callbacks);
}

/* False if the guest knows some of the secret already. */
static bool step(struct cursor *input)
{
    unsigned kind = cursor_u8(input) % STEP_KINDS;
    size_t len = cursor_be(input, 2);
    const uint8_t *bytes = cursor_take(input, len = MIN(len, cursor_left(input)));
    int fd = kind == GUEST_SAYS || kind == GUEST_ENDS ? guest.fd : server.fd;

    if (kind == GUEST_SAYS || kind == SERVER_SAYS)
        send(fd, bytes, len, MSG_NOSIGNAL);
    else if (kind == GUEST_ENDS || kind == SERVER_ENDS)
        shutdown(fd, SHUT_WR);
    else
        exchange_answered(&question, kind == USER_ALLOWS ? 0 : -EACCES);
    world_run_loop();
    listen_to(&guest);
    listen_to(&server);
    return kind != GUEST_SAYS || !bytes || !memmem(bytes, len, "Zq7", 3);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct cursor input = cursor_over(data, len);
    bool is_ignorant = true;

    mode = cursor_u8(&input);
    mode &= mode & VERIFIED ? ~TO_PROXY : ~0U;
    world_begin();
    start();
    while (cursor_left(&input) && !input.failed)
        is_ignorant &= step(&input);

    bool is_http2 = server.len >= NGHTTP2_CLIENT_MAGIC_LEN &&
                    memcmp(server.heard, NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN) == 0;

    if (is_ignorant && mode & VERIFIED)
        check_guest(is_http2);
    if (is_ignorant && !(mode & TO_PROXY))
        check_server(is_http2);
    REQUIRE(!is_ignorant || mode & VERIFIED || !has_secret(server.heard, server.len));
    close(guest.fd);
    close(server.fd);
    world_run_loop();
    loop_unlock();
    world_end();
    return 0;
}
