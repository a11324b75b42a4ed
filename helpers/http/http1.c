/*
 * HTTP/1, one exchange at a time: a request that is sent early waits for the response before it.
 * Each request is written afresh from what was parsed, so the server reads what was judged.
 *
 * So is each response, if the origin has secrets. Otherwise the server's bytes pass as they are,
 * and are parsed only to see where they end.
 */
#include <nghttp2/nghttp2.h>
#include <stdio.h>

#include "helpers/http/exchange/exchange.h"
#include "helpers/http/exchange/reader.h"
#include "helpers/http/session.h"

struct http1 {
    struct exchange exchange;
    struct reader request, response;
    bool is_forwarded, is_uploaded; /* the request's head, and the rest of it */
    bool may_upgrade;
    bool is_answered; /* the guest has had the whole response */
    bool is_last;     /* the server cannot be trusted to know where the next request begins */
    bool is_lost;     /* what the server says is not HTTP, and is passed on unread */
    bool is_reused;
};

static void write_fields(struct queue *out, const struct head *head)
{
    head_for_each(name, head)
    {
        if (*name == ':')
            continue;
        queue_add_text(out, name);
        queue_add_text(out, ": ");
        queue_add_text(out, field_value(name));
        queue_add_text(out, "\r\n");
    }
    queue_add_text(out, "\r\n");
}

static void write_head(struct queue *out, const struct head *head)
{
    static const char *const request[] = {":method", ":path", ":version"};
    static const char *const response[] = {":version", ":status", ":reason"};
    const char *const *parts = head_get(head, ":method") ? request : response;

    out->failed |= head_failed(head);
    for (int i = 0; i < 3; i++) {
        queue_add_text(out, head_get(head, parts[i]) ?: "");
        queue_add_text(out, i < 2 ? " " : "\r\n");
    }
    write_fields(out, head);
}

/* All that is ready, and the last chunk if it has ended. */
static bool write_body(struct queue *out, struct message *message, bool is_chunked)
{
    size_t len = body_ready(&message->body);
    char line[24];

    if (len && is_chunked)
        queue_add(out, line, sprintf(line, "%zx\r\n", len));
    queue_add(out, body_data(&message->body), len);
    body_take(&message->body, len);
    if (len && is_chunked)
        queue_add_text(out, "\r\n");
    if (message->body.has_ended && is_chunked) {
        queue_add_text(out, "0\r\n");
        write_fields(out, &message->trailers);
    }
    return len;
}

static bool send_refusal(struct session *session)
{
    struct message *response = &((struct http1 *)session->state)->exchange.response;

    head_add(&response->head, ":version", "HTTP/1.1");
    head_add(&response->head, ":reason", "Refused by cordon");
    head_add(&response->head, "connection", "close");
    write_head(&session->guest.out, &response->head);
    write_body(&session->guest.out, response, false);
    return session_close(session, true);
}

static bool fail(struct session *session, enum fault fault)
{
    struct http1 *http = session->state;

    exchange_fail(&http->exchange, fault);
    return http->response.has_head || http->is_lost ? session_close(session, false)
                                                    : send_refusal(session);
}

static enum fault fault_of_request(enum reading reading)
{
    return reading == READ_TOO_LARGE   ? FAULT_LARGE_HEAD
           : reading == READ_AMBIGUOUS ? FAULT_FRAMING
                                       : FAULT_MALFORMED;
}

/* Whatever else could carry requests would escape the rules. A server may ignore any offer. */
static bool permit_upgrade(struct exchange *exchange)
{
    static const char *const carriers[] = {"h2", "http/", "tls/", ","};
    struct head *request = &exchange->request.head;
    const char *protocol = head_get(request, "upgrade");
    bool is_permitted = protocol && head_count(request, "upgrade") == 1;

    if (is_permitted && exchange->judgement.is_watched)
        is_permitted = strcasecmp(protocol, "websocket") == 0;
    for (size_t i = 0; is_permitted && i < ARRAY_SIZE(carriers); i++)
        is_permitted = !strcasestr(protocol, carriers[i]);
    if (!is_permitted)
        head_set(request, "upgrade", NULL);
    return is_permitted;
}

static bool forward_request(struct session *session)
{
    struct http1 *http = session->state;
    struct exchange *exchange = &http->exchange;

    /* A server that ignores such a body would read it as a request, and the next as its body. */
    http->is_last = exchange->judgement.is_watched && !http->request.is_done &&
                    (exchange_is(exchange, "GET") || exchange_is(exchange, "HEAD") ||
                     exchange_is(exchange, "OPTIONS") || exchange_is(exchange, "TRACE"));
    if (http->is_last)
        head_set(&exchange->request.head, "connection", "close");
    http->may_upgrade = permit_upgrade(exchange);
    write_head(&session->server.out, &exchange->request.head);
    queue_drop(&session->server.out, MIN(session->sent, queue_len(&session->server.out)));
    session->sent = 0;
    http->is_forwarded = true;
    return true;
}

/* Part of the first line has gone ahead. The rest must be what would have followed it. */
static bool fits_what_was_sent(const struct session *session, const struct head *request)
{
    struct queue line = {0};

    write_head(&line, request);

    bool fits = session->sent < queue_len(&line) &&
                memcmp(queue_data(&line), queue_data(&session->guest.in), session->sent) == 0;

    queue_release(&line);
    return fits;
}

static bool await_request(struct session *session)
{
    struct http1 *http = session->state;
    struct queue *in = &session->guest.in;
    size_t used, start_len = strlen("PRI * HTTP/2.0\r\n");

    if (!http->is_reused && !session->guest.tls && !session->sent && queue_len(in) >= start_len &&
        memcmp(queue_data(in), NGHTTP2_CLIENT_MAGIC, start_len) == 0)
        return session_enter(session, &http2_stage);

    enum reading reading = read_request(&http->request, in, &used);

    if (reading == READ_MORE) {
        queue_drop(in, session->guest.has_ended && !used ? queue_len(in) : used);
        session->sent -= MIN(session->sent, used);
        return used;
    }
    if (reading != READ_DONE)
        return fail(session, fault_of_request(reading));
    exchange_begin(&http->exchange);
    if (session->sent && http->exchange.state != EXCHANGE_REFUSED &&
        !fits_what_was_sent(session, &http->exchange.request.head))
        return fail(session, FAULT_TARGET);
    queue_drop(in, used);
    return true;
}

static bool upload(struct session *session)
{
    struct http1 *http = session->state;
    struct message *request = &http->exchange.request;
    size_t used;
    enum reading reading = read_body(&http->request, &session->guest.in, &used);

    queue_drop(&session->guest.in, used);
    if (reading != READ_MORE && reading != READ_DONE)
        return fail(session, fault_of_request(reading));
    if ((http->is_uploaded = reading == READ_DONE)) {
        head_release(&request->trailers); /* a server might take them for headers */
        body_end(&request->body);
    }
    return write_body(&session->server.out, request, http->request.is_chunked) || used ||
           http->is_uploaded;
}

static bool advance_request(struct session *session)
{
    struct http1 *http = session->state;

    if (wire_is_full(&session->server))
        return false;
    if (http->is_lost && (http->is_uploaded || !http->is_forwarded))
        return queue_len(&session->guest.in) && session_close(session, true);
    if (http->exchange.state == EXCHANGE_NEW)
        return await_request(session);
    if (http->exchange.state == EXCHANGE_REFUSED)
        return send_refusal(session);
    if (http->exchange.state == EXCHANGE_ASKING || http->is_uploaded)
        return false;
    return http->is_forwarded ? upload(session) : forward_request(session);
}

static void take_from_server(struct session *session, size_t len)
{
    if (!session->origin.secrets)
        queue_add(&session->guest.out, queue_data(&session->server.in), len);
    queue_drop(&session->server.in, len);
}

static void expect_response(struct session *session)
{
    struct http1 *http = session->state;

    message_release(&http->exchange.response);
    http->response =
        (struct reader){&http->exchange.response, .drops_body = !session->origin.secrets};
}

/* What follows is judged as a connection to the target would be. */
static bool open_tunnel(struct session *session)
{
    struct attempt *attempt = &session->origin.attempt;
    const struct attempt *target = &((struct http1 *)session->state)->exchange.judgement.subject;

    attempt_aim(attempt, attempt_host(target).text, target->to.port);
    /* If no rule has the target, then the user allowed it, or allowed the proxy's address. */
    attempt->approved = policy_judge(&rules, attempt).kind == VERDICT_NO_RULE;
    return session_enter(session, &opening_stage);
}

static bool lose_track(struct session *session)
{
    struct http1 *http = session->state;

    if (session->origin.secrets)
        return fail(session, FAULT_RESPONSE);
    return http->is_lost = true;
}

static bool await_response(struct session *session)
{
    struct http1 *http = session->state;
    struct exchange *exchange = &http->exchange;
    struct reader *reader = &http->response;
    size_t used;

    reader->answers_head = exchange_is(exchange, "HEAD");
    reader->answers_connect = exchange_is(exchange, "CONNECT");

    enum reading reading = read_response(reader, &session->server.in, &used);
    bool switches = reader->status == 101 || (reader->answers_connect && reader->status / 100 == 2);

    if (reading == READ_MORE && !session->server.has_ended)
        return false;
    if (switches && !http->is_uploaded)
        reading = READ_MALFORMED;
    if (reading != READ_DONE || (reader->status == 101 && !http->may_upgrade)) {
        reader->has_head = false;
        return lose_track(session);
    }
    exchange_respond(exchange, !reader->is_done);
    if (exchange->state == EXCHANGE_REFUSED)
        return send_refusal(session);
    take_from_server(session, used);
    if (session->origin.secrets)
        write_head(&session->guest.out, &exchange->response.head);
    if (reader->status == 101)
        return session_enter(session, session->origin.secrets ? &websocket_stage : &tunnel_stage);
    if (switches)
        return open_tunnel(session);
    reader->is_chunked &= !reader->is_done;
    if (reader->status / 100 == 1)
        expect_response(session);
    return true;
}

static bool download(struct session *session)
{
    struct http1 *http = session->state;
    struct message *response = &http->exchange.response;
    struct wire *server = &session->server;
    size_t used;
    enum reading reading = read_body(&http->response, &server->in, &used);

    take_from_server(session, used);
    if (reading != READ_MORE && reading != READ_DONE)
        return lose_track(session);
    bool ends_with_stream =
        reading != READ_DONE && wire_is_spent(server) && read_end(&http->response);

    http->is_answered = reading == READ_DONE || ends_with_stream;
    if (session->origin.secrets) {
        if (http->is_answered && !(ends_with_stream && server->was_cut))
            exchange_end(&http->exchange);
        used += write_body(&session->guest.out, response, http->response.is_chunked);
        /* Nothing else would show that it is short. */
        if (ends_with_stream && body_withholds(&response->body))
            return fail(session, FAULT_CUT);
    }
    return ends_with_stream ? session_close(session, !server->was_cut) : used || http->is_answered;
}

static bool advance_response(struct session *session)
{
    struct http1 *http = session->state;
    struct wire *server = &session->server;

    if (wire_is_full(&session->guest))
        return false;
    if (http->is_lost)
        return wire_copy(server, &session->guest);
    if (http->is_forwarded && !http->is_answered && http->response.has_head)
        return download(session);
    if (!queue_len(&server->in))
        return false;
    if (http->is_forwarded && !http->is_answered)
        return await_response(session);
    /* Nobody asked for this. */
    return session->origin.secrets ? session_close(session, true) : lose_track(session);
}

static void begin_exchange(struct session *session, bool is_reused)
{
    struct http1 *http = session->state;

    exchange_release(&http->exchange);
    *http = (struct http1){{&session->origin, .wake = &session->wake},
                           .request = {&http->exchange.request},
                           .is_reused = is_reused};
    expect_response(session);
}

static bool advance_http1(struct session *session)
{
    struct http1 *http = session->state;
    bool changed = false;

    if (!http->exchange.origin)
        begin_exchange(session, false);
    while (!session->next_stage && (advance_request(session) || advance_response(session))) {
        changed = true;
        if (session->next_stage || !http->is_answered || !http->is_uploaded || http->is_lost)
            continue;
        if (http->is_last)
            return session_close(session, true);
        begin_exchange(session, true);
    }
    if (session->next_stage)
        return true;
    if (wire_is_spent(&session->server) && !wire_is_full(&session->guest))
        return session_close(session,
                             !session->server.was_cut || (http->is_reused && !http->is_forwarded));
    /* To a server that speaks TLS, the end of the stream is that of the response too. */
    if (http->exchange.state != EXCHANGE_ASKING && !(session->server.tls && http->is_uploaded))
        session_pass_end(session);
    return changed;
}

static void release_http1(struct session *session)
{
    exchange_release(&((struct http1 *)session->state)->exchange);
}

const struct stage http1_stage = {sizeof(struct http1), advance_http1, .release = release_http1};
