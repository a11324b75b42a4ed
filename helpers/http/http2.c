/*
 * HTTP/2, with nghttp2 as a server to the guest and as a client to the server. Each stream of the
 * guest's has one to the server. A side may send a stream's window ahead, and gets more only as the
 * other side takes it, so a stream that is not read holds up no other. Nothing is pushed.
 */
#include <nghttp2/nghttp2.h>

#include "base/heap.h"
#include "helpers/http/exchange/exchange.h"
#include "helpers/http/session.h"

#define STREAMS_MAX       100
#define STREAM_WINDOW     (2 * MIB)
#define CONNECTION_WINDOW (16 * MIB)

enum side {
    GUEST,
    SERVER
};

struct stream {
    struct list link;
    struct exchange exchange;
    struct end {
        int32_t id;       /* 0 unless the stream is open on this side */
        bool has_head;    /* from this side, so any more fields are trailers */
        bool is_deferred; /* it waits for the other side's body */
        size_t unpaid;    /* bytes that it has sent, and has not been given room for again */
    } ends[2];
    bool is_forwarded, is_answered; /* the request has been submitted; a final response has */
};

struct http2 {
    struct peer {
        nghttp2_session *library;
        struct wire *wire;
        enum side side;
        struct session *session;
    } peers[2];
    struct list streams;
    size_t stream_count;
    bool has_server_settings, server_has_gone;
};

static struct http2 *http2_of(const struct peer *peer)
{
    return peer->session->state;
}

static struct stream *stream_of(const struct peer *peer, int32_t id)
{
    return nghttp2_session_get_stream_user_data(peer->library, id);
}

/* What this side says. */
static struct message *message_from(struct stream *stream, enum side side)
{
    return side == GUEST ? &stream->exchange.request : &stream->exchange.response;
}

/* The other side has gone, or is not to hear it. */
static bool is_unwanted(const struct stream *stream, enum side side)
{
    return stream->exchange.state == EXCHANGE_REFUSED ||
           (!stream->ends[!side].id && (side == SERVER || stream->is_forwarded));
}

static void reset(struct http2 *http, struct stream *stream, enum side side, uint32_t code)
{
    if (stream->ends[side].id)
        nghttp2_submit_rst_stream(http->peers[side].library, 0, stream->ends[side].id, code);
}

static void stream_free(struct http2 *http, struct stream *stream)
{
    exchange_release(&stream->exchange);
    list_remove(&stream->link);
    heap_free(stream);
    http->stream_count--;
}

/* Returns NULL without the memory. The library copies what it is given. */
static nghttp2_nv *list_fields(const struct head *head, uint8_t flags, size_t *count)
{
    *count = 0;
    head_for_each(name, head)++ *count;

    nghttp2_nv *fields = head_failed(head) ? NULL : heap_alloc_array(*count, sizeof *fields);
    nghttp2_nv *field = fields;

    for (const char *name = NULL; fields && (name = head_next(head, name));)
        *field++ = (nghttp2_nv){(uint8_t *)name, (uint8_t *)field_value(name), strlen(name),
                                strlen(field_value(name)), flags};
    return fields;
}

static ssize_t offer_data(nghttp2_session *library, int32_t id, uint8_t *unused, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *context)
{
    const struct peer *peer = context;
    struct stream *stream = source->ptr;
    struct message *message = message_from(stream, !peer->side);
    size_t ready = body_ready(&message->body), count;

    if ((stream->ends[peer->side].is_deferred = !ready && !message->body.has_ended))
        return NGHTTP2_ERR_DEFERRED;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY;
    if (ready > room || !message->body.has_ended)
        return (ssize_t)MIN(ready, room);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (message->trailers.text.len) {
        AUTO_FREE nghttp2_nv *fields = list_fields(&message->trailers, 0, &count);

        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (!fields || nghttp2_submit_trailer(library, id, fields, count))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)ready;
}

static int send_data(nghttp2_session *library, nghttp2_frame *frame, const uint8_t *header,
                     size_t len, nghttp2_data_source *source, void *context)
{
    const size_t header_len = 9;
    struct peer *peer = context;
    struct body *body = &message_from(source->ptr, !peer->side)->body;

    queue_add(&peer->wire->out, header, header_len);
    queue_add(&peer->wire->out, body_data(body), len);
    body_take(body, len);
    return wire_is_full(peer->wire) ? NGHTTP2_ERR_PAUSE : 0;
}

static ssize_t send_frame(nghttp2_session *library, const uint8_t *bytes, size_t len, int flags,
                          void *context)
{
    struct peer *peer = context;

    if (wire_is_full(peer->wire))
        return NGHTTP2_ERR_WOULDBLOCK;
    queue_add(&peer->wire->out, bytes, len);
    return (ssize_t)len;
}

/* Gives `side` the head that the other has sent. Its body follows, unless the head `is_interim`. */
static void submit(struct http2 *http, struct stream *stream, enum side side, bool is_interim)
{
    nghttp2_session *library = http->peers[side].library;
    struct message *message = message_from(stream, !side);
    const nghttp2_data_provider provider = {{.ptr = stream}, offer_data};
    bool is_bare = body_is_spent(&message->body) && !message->trailers.text.len;
    int32_t id = stream->ends[GUEST].id, result;
    size_t count;
    /* In HPACK's table, a secret would change the size of the guest's other headers. */
    bool has_secret = side == SERVER && stream->exchange.judgement.subject.secrets;
    AUTO_FREE nghttp2_nv *fields =
        list_fields(&message->head, has_secret ? NGHTTP2_NV_FLAG_NO_INDEX : 0, &count);

    if (!fields)
        result = NGHTTP2_ERR_NOMEM;
    else if (side == SERVER)
        result = nghttp2_submit_request(library, NULL, fields, count, is_bare ? NULL : &provider,
                                        stream);
    else if (is_interim)
        result = nghttp2_submit_headers(library, 0, id, NULL, fields, count, NULL);
    else
        result = nghttp2_submit_response(library, id, fields, count, is_bare ? NULL : &provider);
    head_release(&message->head);
    if (result < 0)
        reset(http, stream, GUEST,
              side == SERVER ? NGHTTP2_REFUSED_STREAM : NGHTTP2_INTERNAL_ERROR);
    else if (side == SERVER)
        stream->ends[SERVER].id = result;
}

static int on_begin_headers(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    const struct peer *peer = context;
    struct http2 *http = http2_of(peer);

    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    /* One that the guest has reset lasts until the server has been told. */
    struct stream *stream = http->stream_count < 2 * STREAMS_MAX ? heap_new(struct stream) : NULL;

    if (!stream)
        return nghttp2_submit_rst_stream(library, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM)
                   ?: NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->exchange = (struct exchange){&peer->session->origin, .wake = &peer->session->wake};
    stream->ends[GUEST].id = frame->hd.stream_id;
    list_append(&http->streams, &stream->link);
    http->stream_count++;
    return nghttp2_session_set_stream_user_data(library, frame->hd.stream_id, stream);
}

static int on_field(nghttp2_session *library, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                    void *context)
{
    const struct peer *peer = context;
    struct stream *stream = stream_of(peer, frame->hd.stream_id);

    if (!stream || is_unwanted(stream, peer->side))
        return 0;

    struct message *message = message_from(stream, peer->side);
    struct head *head = stream->ends[peer->side].has_head ? &message->trailers : &message->head;

    head_extend(head, name, name_len + 1); /* the library has checked both, and ends each */
    head_extend(head, value, value_len + 1);
    return 0;
}

static void hear_response(struct http2 *http, struct stream *stream, bool is_last)
{
    struct exchange *exchange = &stream->exchange;
    bool is_interim = *(head_get(&exchange->response.head, ":status") ?: "") == '1';

    exchange_respond(exchange, !is_last && !is_interim && !exchange_is(exchange, "HEAD"));
    if (exchange->state == EXCHANGE_REFUSED)
        reset(http, stream, SERVER, NGHTTP2_CANCEL);
    else if (!is_interim)
        stream->ends[SERVER].has_head = true;
    else if (nghttp2_session_get_outbound_queue_size(http->peers[GUEST].library) < STREAMS_MAX)
        submit(http, stream, GUEST, true);
    else
        head_release(&exchange->response.head); /* no window holds these back */
}

/* The guest may try elsewhere whatever it has begun since. */
static void turn_guest_away(struct http2 *http)
{
    nghttp2_session *guest = http->peers[GUEST].library;

    nghttp2_submit_goaway(guest, 0, nghttp2_session_get_last_proc_stream_id(guest),
                          NGHTTP2_NO_ERROR, NULL, 0);
}

static int on_frame(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    const struct peer *peer = context;
    struct http2 *http = http2_of(peer);
    struct stream *stream = stream_of(peer, frame->hd.stream_id);
    bool is_head = frame->hd.type == NGHTTP2_HEADERS;
    bool is_last =
        (is_head || frame->hd.type == NGHTTP2_DATA) && frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    http->has_server_settings |= peer->side == SERVER && frame->hd.type == NGHTTP2_SETTINGS;
    if (peer->side == SERVER && frame->hd.type == NGHTTP2_GOAWAY)
        turn_guest_away(http);
    if (!stream || is_unwanted(stream, peer->side))
        return 0;
    if (is_head && !stream->ends[peer->side].has_head && peer->side == SERVER) {
        hear_response(http, stream, is_last);
    } else if (is_head && !stream->ends[peer->side].has_head) {
        stream->ends[GUEST].has_head = true;
        exchange_begin(&stream->exchange);
    }
    if (is_last && peer->side == GUEST) {
        head_release(&stream->exchange.request.trailers); /* as in HTTP/1 */
        body_end(&stream->exchange.request.body);
    } else if (is_last && stream->exchange.state != EXCHANGE_REFUSED) {
        exchange_end(&stream->exchange);
    }
    return 0;
}

static int on_data(nghttp2_session *library, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t len, void *context)
{
    const struct peer *peer = context;
    struct stream *stream = stream_of(peer, id);

    if (stream && !is_unwanted(stream, peer->side)) {
        struct body *body = &message_from(stream, peer->side)->body;

        body_add(body, bytes, len);
        if (body->bytes.failed)
            reset(http2_of(peer), stream, GUEST, NGHTTP2_ENHANCE_YOUR_CALM);
    }
    if (stream)
        stream->ends[peer->side].unpaid += len;
    return nghttp2_session_consume_connection(library, len);
}

static void close_end(struct http2 *http, struct stream *stream, enum side side, uint32_t code)
{
    stream->ends[side].id = 0;
    if (side == GUEST)
        reset(http, stream, SERVER, code ?: NGHTTP2_CANCEL);
    else if (!stream->exchange.response.body.has_ended)
        reset(http, stream, GUEST, code ?: NGHTTP2_INTERNAL_ERROR);
}

static int on_close(nghttp2_session *library, int32_t id, uint32_t code, void *context)
{
    const struct peer *peer = context;
    struct stream *stream = stream_of(peer, id);

    if (stream)
        close_end(http2_of(peer), stream, peer->side, code);
    return 0;
}

static void configure(nghttp2_session_callbacks *callbacks, nghttp2_option *option)
{
    nghttp2_session_callbacks_set_send_callback(callbacks, send_frame);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_option_set_no_auto_window_update(option, true);
    nghttp2_option_set_no_closed_streams(option, true);
    nghttp2_option_set_max_send_header_block_length(option, 4 * HTTP_HEAD_MAX);
}

static bool open_peer(struct peer *peer)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, /* only a client may speak of that */
    };
    size_t count = ARRAY_SIZE(settings) - (peer->side == GUEST);
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    int error = nghttp2_session_callbacks_new(&callbacks) ?: nghttp2_option_new(&option);

    if (!error) {
        configure(callbacks, option);
        error = peer->side == GUEST
                    ? nghttp2_session_server_new2(&peer->library, callbacks, peer, option)
                    : nghttp2_session_client_new2(&peer->library, callbacks, peer, option);
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(option);
    return !error && !nghttp2_submit_settings(peer->library, 0, settings, count) &&
           !nghttp2_session_set_local_window_size(peer->library, 0, 0, CONNECTION_WINDOW);
}

/* Gives a side room for what has gone on, and wakes the other for what has come. */
static void tend_flow(struct http2 *http, struct stream *stream, enum side side)
{
    struct end *from = &stream->ends[side], *to = &stream->ends[!side];
    struct body *body = &message_from(stream, side)->body;
    size_t waiting = is_unwanted(stream, side) ? 0 : body_ready(body);

    if (from->id && from->unpaid > waiting) {
        nghttp2_session_consume_stream(http->peers[side].library, from->id, from->unpaid - waiting);
        from->unpaid = waiting;
    }
    if (to->id && to->is_deferred && (body_ready(body) || body->has_ended)) {
        nghttp2_session_resume_data(http->peers[!side].library, to->id);
        to->is_deferred = false;
    }
}

static void tend(struct http2 *http, struct stream *stream)
{
    struct exchange *exchange = &stream->exchange;

    if (!stream->ends[GUEST].id && !stream->ends[SERVER].id)
        return stream_free(http, stream);
    if (exchange->state == EXCHANGE_ALLOWED && !stream->is_forwarded) {
        stream->is_forwarded = true;
        if (http->server_has_gone)
            reset(http, stream, GUEST, NGHTTP2_REFUSED_STREAM);
        else
            submit(http, stream, SERVER, false);
    }
    if ((exchange->state == EXCHANGE_REFUSED || stream->ends[SERVER].has_head) &&
        !stream->is_answered && stream->ends[GUEST].id) {
        stream->is_answered = true;
        submit(http, stream, GUEST, false);
    }
    tend_flow(http, stream, GUEST);
    tend_flow(http, stream, SERVER);
    http->peers[GUEST].session->has_backlog |=
        stream->ends[SERVER].id && body_ready(&exchange->request.body);
}

/* What it has sent in full still goes to the guest. */
static void lose_server(struct http2 *http)
{
    http->server_has_gone = true;
    list_for_each(stream, &http->streams, struct stream, link)
        if (stream->ends[SERVER].id)
            close_end(http, stream, SERVER, NGHTTP2_INTERNAL_ERROR);
    turn_guest_away(http);
}

/* Each is false if the connection has failed. A peer that does not read our replies is not heard.
 */
static bool receive(struct peer *peer, bool *changed)
{
    struct queue *in = &peer->wire->in;
    bool is_heard =
        queue_len(in) && nghttp2_session_get_outbound_queue_size(peer->library) < 8 * STREAMS_MAX;
    ssize_t len =
        is_heard ? nghttp2_session_mem_recv(peer->library, (uint8_t *)queue_data(in), queue_len(in))
                 : 0;

    queue_drop(in, MAX(len, 0));
    *changed |= len > 0;
    return len >= 0;
}

static bool transmit(struct peer *peer, bool *changed)
{
    size_t len = queue_len(&peer->wire->out);
    bool ok = wire_is_full(peer->wire) || nghttp2_session_send(peer->library) == 0;

    *changed |= queue_len(&peer->wire->out) != len;
    return ok &&
           (nghttp2_session_want_read(peer->library) || nghttp2_session_want_write(peer->library));
}

static bool advance_http2(struct session *session)
{
    struct http2 *http = session->state;
    struct peer *guest = &http->peers[GUEST], *server = &http->peers[SERVER];
    bool changed = false;

    if (!guest->session) {
        *guest = (struct peer){.wire = &session->guest, GUEST, session};
        *server = (struct peer){.wire = &session->server, SERVER, session};
        if (!open_peer(guest) || !open_peer(server))
            return session_close(session, false);
    }
    if (!http->server_has_gone && (!receive(server, &changed) || wire_is_spent(server->wire)))
        lose_server(http);
    /* Without TLS to agree on it, a server that speaks HTTP/1 might find requests in our frames. */
    if ((session->server.tls || http->has_server_settings) && !receive(guest, &changed))
        return session_close(session, false);
    session->has_backlog = false;
    list_for_each(stream, &http->streams, struct stream, link)
        tend(http, stream);
    if (!http->server_has_gone && !transmit(server, &changed))
        lose_server(http);
    return transmit(guest, &changed) ? changed : session_close(session, true);
}

static void release_http2(struct session *session)
{
    struct http2 *http = session->state;

    nghttp2_session_del(http->peers[GUEST].library);
    nghttp2_session_del(http->peers[SERVER].library);
    list_for_each(stream, &http->streams, struct stream, link)
        stream_free(http, stream);
}

const struct stage http2_stage = {sizeof(struct http2), advance_http2, .release = release_http2};
