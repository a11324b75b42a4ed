/*
 * Whoever can write to this connection can ask the proxy for any host, so the guest never does. Its
 * request is parsed and written anew, with the destination that was judged and with framing of our
 * own. A connection carries one request, so there is no second for the proxy to find in a body.
 *
 * The request has the user's credentials, and none may come back. So TRACE is refused, and the
 * proxy's errors are withheld, since squid's quote the request. So is the body of any error in
 * HTML, which not every proxy marks as its own.
 */
#include "helpers/net/proxy/forward.h"

#include <errno.h>
#include <http_parser.h>
#include <strings.h>
#include <unistd.h>

#include "base/timer.h"
#include "helpers/net/proxy/bridge.h"

#define SILENCE_MAX (3 * SECOND) /* then the guest is taken to await a server that speaks first */

/* http-parser bounds a head, at 80 KiB. */
struct message {
    http_parser parser;
    struct text start; /* the target, or the reason */
    struct text name, value;
    struct text fields, body_fields; /* the second go only with the body */
    bool has_value, has_head, is_whole;
    bool is_html, is_proxys;
    struct text *out;
};

struct forward {
    struct rewriter rewriter;
    const struct proxy *proxy;
    struct attempt attempt;
    proxy_complaint *complain;
    struct message request, response;
    struct timer silence;
};

uint32_t failure_of_status(unsigned status)
{
    if (status == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED || status == HTTP_STATUS_UNAUTHORIZED)
        return PROXY_WANTS_LOGIN;
    return status < HTTP_STATUS_CONTINUE ? PROXY_BROKEN : status;
}

static struct message *message_of(http_parser *parser)
{
    return container_of(parser, struct message, parser);
}

static bool is_named(const struct message *message, const char *name)
{
    return strcasecmp(message->name.data, name) == 0;
}

/* Is the field about one connection, or one that the request gets anew? */
static bool is_dropped(const struct message *message)
{
    if (is_named(message, "connection") || is_named(message, "keep-alive") ||
        is_named(message, "upgrade") || strncasecmp(message->name.data, "proxy-", 6) == 0)
        return true;
    return message->parser.type == HTTP_REQUEST &&
           (is_named(message, "host") || is_named(message, "max-forwards") ||
            is_named(message, "content-length") || is_named(message, "transfer-encoding"));
}

static bool is_about_body(const struct message *message)
{
    return message->parser.type == HTTP_RESPONSE &&
           (strncasecmp(message->name.data, "content-", 8) == 0 ||
            is_named(message, "transfer-encoding"));
}

/* Takes the field that has been gathered, if there is one. Like a callback, fails with -1. */
static int end_field(struct message *message)
{
    const char *value = message->value.len ? message->value.data : "";

    if (!message->has_value || message->has_head)
        return 0;
    if (message->name.failed || message->value.failed || !message->name.len ||
        strchr(message->name.data, ' ') || strpbrk(value, "\r\n") ||
        (is_named(message, "transfer-encoding") && strcasecmp(value, "chunked") != 0))
        return -1;
    message->is_html |= is_named(message, "content-type") && strcasestr(value, "html");
    message->is_proxys |= is_named(message, "x-squid-error") ||
                          (is_named(message, "proxy-status") && strstr(value, "error="));
    if (!is_dropped(message))
        text_printf(is_about_body(message) ? &message->body_fields : &message->fields, "%s: %s\r\n",
                    message->name.data, value);
    message->name.len = message->value.len = 0;
    message->has_value = false;
    return message->fields.failed || message->body_fields.failed || message->start.failed ? -1 : 0;
}

static int on_start(http_parser *parser, const char *bytes, size_t len)
{
    text_append(&message_of(parser)->start, bytes, len);
    return 0;
}

static int on_name(http_parser *parser, const char *bytes, size_t len)
{
    int error = end_field(message_of(parser));

    text_append(&message_of(parser)->name, bytes, len);
    return error;
}

static int on_value(http_parser *parser, const char *bytes, size_t len)
{
    message_of(parser)->has_value = true;
    text_append(&message_of(parser)->value, bytes, len);
    return 0;
}

static void message_reset(struct message *message, enum http_parser_type type)
{
    text_release(&message->start);
    text_release(&message->name);
    text_release(&message->value);
    text_release(&message->fields);
    text_release(&message->body_fields);
    *message = (struct message){0};
    http_parser_init(&message->parser, type);
}

static int on_request_head(http_parser *parser)
{
    struct forward *forward = container_of(parser, struct forward, request.parser);
    struct message *request = &forward->request;
    struct text *out = request->out;
    AUTO_TEXT struct text host = {0};

    route_put_target(&host, &forward->attempt);
    if (end_field(request) || host.failed || request->start.failed ||
        request->start.data[0] != '/' || strpbrk(request->start.data, "\t\f") ||
        parser->method == HTTP_CONNECT || parser->method == HTTP_TRACE || parser->http_major != 1)
        return -1;
    if (forward->attempt.to.port == HTTP_PORT)
        *strrchr(host.data, ':') = '\0';
    request->has_head = true;
    text_printf(out, "%s http://%s%s HTTP/1.%d\r\nHost: %s\r\n", http_method_str(parser->method),
                host.data, request->start.data, parser->http_minor != 0, host.data);
    text_append(out, request->fields.data, request->fields.len);
    if (parser->flags & F_CHUNKED)
        text_printf(out, "Transfer-Encoding: chunked\r\n");
    else if (parser->flags & F_CONTENTLENGTH)
        text_printf(out, "Content-Length: %ju\r\n", (uintmax_t)parser->content_length);
    route_put_login(out, forward->proxy);
    text_printf(out, "Connection: close\r\n\r\n");
    return (parser->flags & F_CHUNKED) && !parser->http_minor ? -1 : 0;
}

static int on_request_body(http_parser *parser, const char *bytes, size_t len)
{
    struct text *out = message_of(parser)->out;

    if (len && (parser->flags & F_CHUNKED))
        text_printf(out, "%zx\r\n", len);
    text_append(out, bytes, len);
    if (len && (parser->flags & F_CHUNKED))
        text_printf(out, "\r\n");
    return 0;
}

static int on_request_end(http_parser *parser)
{
    if (parser->flags & F_CHUNKED)
        text_printf(message_of(parser)->out, "0\r\n\r\n");
    message_of(parser)->is_whole = true;
    return -1; /* what follows is not read */
}

static bool rewrite_request(struct rewriter *rewriter, const char *bytes, size_t len,
                            struct text *out)
{
    static const http_parser_settings callbacks = {.on_url = on_start,
                                                   .on_header_field = on_name,
                                                   .on_header_value = on_value,
                                                   .on_headers_complete = on_request_head,
                                                   .on_body = on_request_body,
                                                   .on_message_complete = on_request_end};
    struct forward *forward = container_of(rewriter, struct forward, rewriter);
    struct message *request = &forward->request;

    if (request->is_whole || !len)
        return request->is_whole;
    request->out = out;
    http_parser_execute(&request->parser, &callbacks, bytes, len);
    if (request->has_head)
        timer_cancel(&forward->silence);
    if (request->is_whole || !request->parser.http_errno)
        return true;
    forward->complain(&forward->attempt, PROXY_ONLY_HTTP);
    return false;
}

static int on_response_head(http_parser *parser)
{
    message_of(parser)->has_head = end_field(message_of(parser)) == 0;
    return -1; /* the body is passed on as it is */
}

/* Returns whether its body may follow. */
static bool put_response_head(struct forward *forward, struct text *out)
{
    const struct message *response = &forward->response;
    unsigned status = response->parser.status_code;
    bool has_login = forward->proxy->user[0] || forward->proxy->password[0];
    bool failed = status >= HTTP_STATUS_BAD_REQUEST;
    bool is_proxys =
        status == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED || (failed && response->is_proxys);
    bool withheld = has_login && (is_proxys || (failed && response->is_html));

    if (is_proxys)
        forward->complain(&forward->attempt, failure_of_status(status));
    text_printf(out, "HTTP/1.1 %03u %s\r\n", status,
                withheld ? "Withheld" : (response->start.data ?: ""));
    if (!withheld || !is_proxys)
        text_append(out, response->fields.data, response->fields.len);
    if (withheld)
        text_printf(out, "Content-Length: 0\r\n");
    else
        text_append(out, response->body_fields.data, response->body_fields.len);
    text_printf(out, "%s\r\n", status < HTTP_STATUS_OK ? "" : "Connection: close\r\n");
    return !withheld;
}

static bool rewrite_response(struct rewriter *rewriter, const char *bytes, size_t len,
                             struct text *out)
{
    static const http_parser_settings callbacks = {.on_status = on_start,
                                                   .on_header_field = on_name,
                                                   .on_header_value = on_value,
                                                   .on_headers_complete = on_response_head};
    struct forward *forward = container_of(rewriter, struct forward, rewriter);
    struct message *response = &forward->response;

    while (len && !response->has_head) {
        /* The parser stops on a head's last byte. */
        size_t taken = http_parser_execute(&response->parser, &callbacks, bytes, len) + 1;

        if (!response->has_head)
            return !response->parser.http_errno;
        if (!put_response_head(forward, out))
            return false;
        if (response->parser.status_code < HTTP_STATUS_OK)
            message_reset(response, HTTP_RESPONSE);
        bytes += taken;
        len -= taken;
    }
    text_append(out, bytes, len);
    return true;
}

static void on_silence(struct timer *timer)
{
    struct forward *forward = container_of(timer, struct forward, silence);

    forward->complain(&forward->attempt, PROXY_ONLY_HTTP);
    bridge_stop(forward->rewriter.bridge);
}

static void release(struct rewriter *rewriter)
{
    struct forward *forward = container_of(rewriter, struct forward, rewriter);

    timer_cancel(&forward->silence);
    message_reset(&forward->request, HTTP_REQUEST);
    message_reset(&forward->response, HTTP_RESPONSE);
    free(forward);
}

int forward_start(int fd, const struct proxy *proxy, const struct attempt *attempt,
                  proxy_complaint *complain)
{
    struct forward *forward = malloc(sizeof *forward);

    if (!forward) {
        close(fd);
        return -ENOBUFS;
    }
    *forward = (struct forward){{rewrite_request, rewrite_response, release, NULL},
                                proxy,
                                *attempt,
                                complain,
                                .silence.fire = on_silence};
    message_reset(&forward->request, HTTP_REQUEST);
    message_reset(&forward->response, HTTP_RESPONSE);
    if (attempt->to.port != HTTP_PORT)
        timer_arm(&forward->silence, time_now() + SILENCE_MAX);
    return bridge_start(fd, NULL, &forward->rewriter);
}
