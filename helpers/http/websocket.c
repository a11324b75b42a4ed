/*
 * A WebSocket to a host that has secrets. The guest's frames pass unread. Each of the server's
 * messages is scrubbed as one body, and goes on in as many fragments as it takes. No extension was
 * agreed, so a payload is plain text.
 */
#include "base/cursor.h"
#include "helpers/http/exchange/body.h"
#include "helpers/http/secrets/scrub.h"
#include "helpers/http/session.h"

/* RFC 6455, section 5.2. */
#define FINAL       0x80
#define RESERVED    0x70
#define OPCODE      0x0f
#define CONTROL     0x08
#define MASKED      0x80
#define SHORT_MAX   125
#define LENGTH_IN_2 126
#define LENGTH_IN_8 127

struct websocket {
    struct body message;
    uint8_t opcode; /* of the next fragment that the guest gets */
    bool in_message, in_frame, is_final;
    uint64_t left; /* of the frame's payload */
};

static void write_frame(struct queue *out, uint8_t first, const char *payload, size_t len)
{
    size_t width = len <= SHORT_MAX ? 0 : len <= UINT16_MAX ? 2 : 8;
    uint8_t header[10] = {first, !width ? len : width == 2 ? LENGTH_IN_2 : LENGTH_IN_8};

    for (size_t i = 0; i < width; i++)
        header[2 + i] = len >> 8 * (width - 1 - i);
    queue_add(out, header, 2 + width);
    queue_add(out, payload, len);
}

static bool read_header(struct session *session)
{
    struct websocket *socket = session->state;
    struct queue *in = &session->server.in;
    struct cursor cursor = cursor_over(queue_data(in), queue_len(in));
    uint8_t first = cursor_u8(&cursor), second = cursor_u8(&cursor), opcode = first & OPCODE;
    uint64_t len = second <= SHORT_MAX ? second : cursor_be(&cursor, second == LENGTH_IN_2 ? 2 : 8);
    size_t header_len = queue_len(in) - cursor_left(&cursor);

    if (first & RESERVED || second & MASKED)
        return session_close(session, false);
    if (cursor.failed)
        return false;
    if (opcode & CONTROL ? len > SHORT_MAX : !opcode != socket->in_message)
        return session_close(session, false);
    if (opcode & CONTROL) {
        if (cursor_left(&cursor) < len)
            return false;
        scrub(queue_data(in) + header_len, len, 0, false);
        write_frame(&session->guest.out, first, queue_data(in) + header_len, len);
        queue_drop(in, header_len + len);
        return true;
    }
    queue_drop(in, header_len);
    socket->opcode = opcode ?: socket->opcode;
    socket->in_message = socket->in_frame = socket->message.is_scrubbed = true;
    socket->is_final = first & FINAL;
    socket->left = len;
    return true;
}

static bool read_payload(struct session *session)
{
    struct websocket *socket = session->state;
    struct body *message = &socket->message;
    size_t len = MIN(socket->left, queue_len(&session->server.in));

    body_add(message, queue_data(&session->server.in), len);
    queue_drop(&session->server.in, len);
    socket->in_frame = (socket->left -= len) > 0;
    if (!socket->in_frame && socket->is_final)
        body_end(message);
    if (message->bytes.failed)
        return session_close(session, false);
    if (body_ready(message) || message->has_ended) {
        write_frame(&session->guest.out, socket->opcode | (message->has_ended ? FINAL : 0),
                    body_data(message), body_ready(message));
        body_take(message, body_ready(message));
        socket->opcode = 0;
    }
    if (message->has_ended) {
        body_release(message);
        socket->in_message = false;
    }
    return len || !socket->in_frame;
}

static bool advance_websocket(struct session *session)
{
    struct websocket *socket = session->state;
    bool changed = wire_copy(&session->guest, &session->server);

    session_pass_end(session);
    while (!session->next_stage && !wire_is_full(&session->guest)) {
        if (!(socket->in_frame ? read_payload(session) : read_header(session)))
            return session->server.has_ended ? session_close(session, !session->server.was_cut)
                                             : changed;
        changed = true;
    }
    return changed;
}

static void release_websocket(struct session *session)
{
    body_release(&((struct websocket *)session->state)->message);
}

const struct stage websocket_stage = {sizeof(struct websocket), advance_websocket,
                                      .release = release_websocket};
