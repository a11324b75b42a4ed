#include "helpers/http/exchange/reader.h"

#include <stdio.h>

#include "abi/net/fault.h"
#include "helpers/net/opening.h"

/* What on_headers_complete may say. */
enum {
    HAS_BODY,
    HAS_NO_BODY,
    IS_LAST
};

static bool is_token(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (!text[i] || !strchr(TOKEN_BYTES, text[i]))
            return false;
    return true;
}

static bool has_control(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (((uint8_t)text[i] < ' ' && text[i] != '\t') || text[i] == '\x7f')
            return true;
    return false;
}

static struct head *head_of(const struct reader *reader)
{
    return reader->has_head ? &reader->message->trailers : &reader->message->head;
}

/* Trailers may come in pieces. */
static void move_to(struct reader *reader, unsigned place)
{
    struct head *head = head_of(reader);

    if (reader->place == place)
        return;
    while (
        reader->place == IN_VALUE && !head_failed(head) &&
        (head->text.data[head->text.len - 1] == ' ' || head->text.data[head->text.len - 1] == '\t'))
        head->text.len--;
    if (reader->place != IN_NOTHING)
        head_end_string(head);
    if (reader->place == IN_NAME && place == IN_NOTHING)
        head_end_string(head);
    reader->place = place;
}

static int on_name(http_parser *parser, const char *bytes, size_t len)
{
    struct reader *reader = parser->data;

    reader->is_malformed |= !is_token(bytes, len);
    move_to(reader, IN_NAME);
    head_extend(head_of(reader), bytes, len);
    return reader->is_malformed;
}

static int on_value(http_parser *parser, const char *bytes, size_t len)
{
    struct reader *reader = parser->data;

    reader->is_malformed |= has_control(bytes, len) || reader->place == IN_NOTHING;
    if (reader->is_malformed)
        return true;
    move_to(reader, IN_VALUE);
    head_extend(head_of(reader), bytes, len);
    return false;
}

static int on_target_or_reason(http_parser *parser, const char *bytes, size_t len)
{
    struct reader *reader = parser->data;
    const char *name = reader->is_response ? ":reason" : ":path";

    move_to(reader, IN_NAME);
    head_extend(head_of(reader), name, strlen(name));
    return on_value(parser, bytes, len) || (!reader->is_response && memchr(bytes, '\t', len));
}

static int on_head(http_parser *parser)
{
    struct reader *reader = parser->data;
    unsigned status = reader->status = reader->is_response ? parser->status_code : 0;
    char number[24];

    move_to(reader, IN_NOTHING);
    sprintf(number, "HTTP/%u.%u", parser->http_major, parser->http_minor);
    head_add(head_of(reader), ":version", number);
    sprintf(number, "%u", status);
    if (reader->is_response)
        head_add(head_of(reader), ":status", number);
    reader->has_head = true;
    reader->is_chunked = parser->flags & F_CHUNKED;
    reader->is_malformed |= parser->http_major != 1 || (reader->is_response && status < 100);
    if (status == 101 || (reader->answers_connect && status / 100 == 2))
        return IS_LAST;
    if (reader->answers_head || status / 100 == 1 || status == 204 || status == 304)
        return HAS_NO_BODY;
    parser->upgrade = false; /* a server may offer one, and a client's counts only after a 101 */
    return HAS_BODY;
}

static int on_body(http_parser *parser, const char *bytes, size_t len)
{
    struct reader *reader = parser->data;

    if (!reader->drops_body)
        body_add(&reader->message->body, bytes, len);
    return reader->message->body.bytes.failed;
}

static int on_end(http_parser *parser)
{
    struct reader *reader = parser->data;

    move_to(reader, IN_NOTHING);
    reader->is_done = true;
    http_parser_pause(parser, true);
    return 0;
}

static size_t parse(struct reader *reader, const char *bytes, size_t len)
{
    static const http_parser_settings callbacks = {
        .on_url = on_target_or_reason,
        .on_status = on_target_or_reason,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };

    reader->parser.data = reader;
    return http_parser_execute(&reader->parser, &callbacks, bytes, len);
}

static enum reading outcome(const struct reader *reader, bool is_done)
{
    enum http_errno error = reader->parser.http_errno;

    if (error == HPE_UNEXPECTED_CONTENT_LENGTH || error == HPE_INVALID_CONTENT_LENGTH ||
        error == HPE_INVALID_TRANSFER_ENCODING || error == HPE_INVALID_CHUNK_SIZE)
        return READ_AMBIGUOUS;
    if (error == HPE_HEADER_OVERFLOW || head_failed(&reader->message->head) ||
        head_failed(&reader->message->trailers))
        return READ_TOO_LARGE;
    if (reader->is_malformed || (error && error != HPE_PAUSED))
        return READ_MALFORMED;
    return is_done ? READ_DONE : READ_MORE;
}

/* Its length with the blank line, or 0 if that has not come. */
static size_t head_length(struct reader *reader, const char *bytes, size_t len)
{
    reader->searched = MIN(reader->searched, len); /* an unfinished head may have been dropped */
    for (const char *at; (at = memchr(bytes + reader->searched, '\n', len - reader->searched));) {
        reader->searched = at + 1 - bytes;
        at -= at > bytes && at[-1] == '\r';
        if (at > bytes && at[-1] == '\n')
            return reader->searched;
    }
    reader->searched = len;
    return 0;
}

/* The parser has had the first `skipped` bytes, or others in their place. */
static enum reading parse_head(struct reader *reader, const char *bytes, size_t len, size_t skipped)
{
    const struct head *head = &reader->message->head;

    if (http_lines_are_ambiguous(bytes, len))
        return READ_MALFORMED;
    parse(reader, bytes + skipped, len - skipped);

    enum reading reading = outcome(reader, reader->has_head);
    const char *coding = reading == READ_DONE ? head_get(head, "transfer-encoding") : NULL;

    if (coding && (strcasecmp(coding, "chunked") != 0 || !reader->is_chunked ||
                   head_count(head, "transfer-encoding") > 1 || !reader->parser.http_minor))
        return READ_AMBIGUOUS;
    return reading == READ_MORE ? READ_MALFORMED : reading;
}

/* A front end drops the headers that Connection lists, and would then read a body as a request. */
static bool hides_framing(const struct head *request)
{
    return head_lists(request, "connection", "content-length") ||
           head_lists(request, "connection", "transfer-encoding") ||
           head_lists(request, "connection", "host");
}

enum reading read_request(struct reader *reader, const struct queue *in, size_t *used)
{
    const char *bytes = queue_data(in);
    size_t len = MIN(queue_len(in), HTTP_HEAD_MAX);

    for (*used = 0; *used < len && (bytes[*used] == '\r' || bytes[*used] == '\n');)
        ++*used;
    if (*used)
        return READ_MORE;
    if (!(*used = head_length(reader, bytes, len)))
        return len == HTTP_HEAD_MAX ? READ_TOO_LARGE : READ_MORE;

    /* The library knows only some methods, and a server may take any. */
    const char *blank = memchr(bytes, ' ', *used);
    size_t method_len = blank ? blank - bytes : 0;
    struct head *head = &reader->message->head;

    if (!method_len || !is_token(bytes, method_len))
        return READ_MALFORMED;
    head_extend(head, ":method", sizeof ":method");
    head_extend(head, bytes, method_len);
    head_end_string(head);

    bool is_connect = strcasecmp(head_get(head, ":method") ?: "", "CONNECT") == 0;
    const char *known = is_connect ? "CONNECT" : "POST";

    http_parser_init(&reader->parser, HTTP_REQUEST);
    parse(reader, known, strlen(known));

    enum reading reading = parse_head(reader, bytes, *used, method_len);

    if (reading == READ_DONE && is_connect && strncmp(bytes, known, method_len) != 0)
        return READ_MALFORMED;
    if (reading == READ_DONE && (hides_framing(head) || (is_connect && !reader->is_done)))
        return READ_AMBIGUOUS;
    return reading;
}

enum reading read_response(struct reader *reader, const struct queue *in, size_t *used)
{
    const char *bytes = queue_data(in);
    size_t len = MIN(queue_len(in), HTTP_HEAD_MAX);

    *used = 0;
    if (memcmp(bytes, "HTTP/", MIN(len, strlen("HTTP/"))) != 0)
        return READ_MALFORMED;
    if (!(*used = head_length(reader, bytes, len)))
        return len == HTTP_HEAD_MAX ? READ_TOO_LARGE : READ_MORE;
    reader->is_response = true;
    http_parser_init(&reader->parser, HTTP_RESPONSE);
    return parse_head(reader, bytes, *used, 0);
}

enum reading read_body(struct reader *reader, const struct queue *in, size_t *used)
{
    *used = queue_len(in) && !reader->is_done ? parse(reader, queue_data(in), queue_len(in)) : 0;
    return outcome(reader, reader->is_done);
}

bool read_end(struct reader *reader)
{
    if (!reader->is_done)
        parse(reader, "", 0);
    return reader->is_done;
}
