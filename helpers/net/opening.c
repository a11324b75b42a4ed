#include "helpers/net/opening.h"

#include <strings.h>

#include "base/cursor.h"
#include "helpers/net/rule.h"

enum {
    TLS_FIRST_RECORD_TYPE = 20,
    TLS_ALERT = 21,
    TLS_HANDSHAKE = 22,
    TLS_LAST_RECORD_TYPE = 23,
    TLS_MAJOR_VERSION = 3,
    TLS_LAX_MAJOR_VERSION = 0x0f, /* some servers take any record version up to this */
    TLS_ALERT_BYTES = 2,
    TLS_CLIENT_HELLO = 1,
    TLS_RANDOM_BYTES = 32,
    TLS_SERVER_NAME = 0,
    TLS_HOST_NAME = 0,
};

#define METHOD_MAX 64

static const uint8_t *at(const struct cursor *text)
{
    return text->data + text->pos;
}

static bool add_claim(struct claims *claims, struct cursor name)
{
    const char *text = (const char *)at(&name);
    size_t len = cursor_left(&name);
    char *out = claims->names[claims->count++];
    struct in6_addr ip;

    if (!ip_parse(text, len, &ip))
        return name_normalise(text, len, out);
    memcpy(out, text, len);
    out[len] = '\0';
    return true;
}

/* A vector, whose length comes first in `width` bytes. */
static struct cursor tls_vector(struct cursor *in, size_t width)
{
    return cursor_split(in, cursor_be(in, width));
}

static bool read_server_name(struct cursor extension, struct claims *claims)
{
    struct cursor list = tls_vector(&extension, 2);
    unsigned type = cursor_u8(&list);
    struct cursor name = tls_vector(&list, 2);

    return !name.failed && type == TLS_HOST_NAME && !cursor_left(&list) &&
           !cursor_left(&extension) && !claims->count && add_claim(claims, name);
}

static bool read_client_hello(struct cursor hello, struct claims *claims)
{
    cursor_take(&hello, 2 + TLS_RANDOM_BYTES);
    tls_vector(&hello, 1); /* session id */
    tls_vector(&hello, 2); /* cipher suites */
    tls_vector(&hello, 1); /* compression methods */
    if (!cursor_left(&hello))
        return !hello.failed;

    struct cursor extensions = tls_vector(&hello, 2);
    while (cursor_left(&extensions)) {
        unsigned type = cursor_be(&extensions, 2);
        struct cursor extension = tls_vector(&extensions, 2);
        if (type == TLS_SERVER_NAME && !read_server_name(extension, claims))
            return false;
    }
    return !extensions.failed && !cursor_left(&hello);
}

/* The ClientHello may be spread over any number of records. */
static enum opening_kind parse_tls(struct cursor in, struct claims *claims)
{
    uint8_t joined[OPENING_MAX];
    size_t len = 0;

    while (cursor_left(&in)) {
        if (cursor_u8(&in) != TLS_HANDSHAKE)
            return OPENING_MALFORMED;
        cursor_take(&in, 2);
        struct cursor record = tls_vector(&in, 2);
        size_t record_len = cursor_left(&record);
        if (record.failed)
            break;
        if (!record_len || record_len > sizeof joined - len)
            return OPENING_MALFORMED;
        cursor_copy(&record, joined + len, record_len);
        len += record_len;

        struct cursor handshake = cursor_over(joined, len);
        if (cursor_u8(&handshake) != TLS_CLIENT_HELLO)
            return OPENING_MALFORMED;
        struct cursor hello = tls_vector(&handshake, 3);
        if (!hello.failed)
            return read_client_hello(hello, claims) ? OPENING_COMPLETE : OPENING_MALFORMED;
    }
    return OPENING_INCOMPLETE;
}

static bool is_one_of(uint8_t byte, const char *set)
{
    return byte && strchr(set, byte);
}

/* Steps over the bytes up to the first in `stops`, or up to the end, and returns them. */
static struct cursor take_until(struct cursor *in, const char *stops)
{
    size_t len = 0;
    while (len < cursor_left(in) && !is_one_of(at(in)[len], stops))
        len++;
    return cursor_split(in, len);
}

static void skip_any(struct cursor *in, const char *set)
{
    while (cursor_left(in) && is_one_of(*at(in), set))
        cursor_take(in, 1);
}

/* Steps over `word`, in either case, if it comes next. */
static bool take_word(struct cursor *in, const char *word)
{
    size_t len = strlen(word);
    return cursor_left(in) >= len && strncasecmp((const char *)at(in), word, len) == 0 &&
           cursor_take(in, len);
}

/* Steps over a whole line, and yields it without its end. */
static bool take_line(struct cursor *in, struct cursor *line)
{
    *line = take_until(in, "\n");
    if (line->len && line->data[line->len - 1] == '\r')
        line->len--;
    return take_word(in, "\n");
}

static bool contains(struct cursor text, const char *part)
{
    return memmem(at(&text), cursor_left(&text), part, strlen(part));
}

static bool is_token(struct cursor text)
{
    while (cursor_left(&text)) {
        uint8_t byte = cursor_u8(&text);
        if (byte <= ' ' || byte >= 0x7f || is_one_of(byte, "\"(),/:;<=>?@[\\]{}"))
            return false;
    }
    return true;
}

/* "host", "host:port" or "[address]:port". */
static bool claim_authority(struct claims *claims, struct cursor authority)
{
    struct cursor port = authority;

    if (take_word(&port, "["))
        take_until(&port, "]");
    take_until(&port, ": \t");
    struct cursor host = cursor_split(&authority, port.pos - authority.pos);
    if (take_word(&port, ":"))
        skip_any(&port, "0123456789");
    skip_any(&port, " \t");
    return !cursor_left(&port) && add_claim(claims, host);
}

/* A server believes an absolute target over Host. */
static bool claim_target(struct claims *claims, struct cursor target)
{
    take_until(&target, ":/");
    if (!take_word(&target, "://"))
        return true;
    return claim_authority(claims, take_until(&target, "/?#"));
}

static enum opening_kind parse_headers(struct cursor in, bool final, struct claims *claims)
{
    bool has_host = false, after_host = false;

    for (struct cursor line; take_line(&in, &line);) {
        if (!line.len)
            return OPENING_COMPLETE;
        bool folded = is_one_of(*at(&line), " \t");
        if (contains(line, "\r") || (folded && after_host))
            return OPENING_MALFORMED;

        skip_any(&line, " \t");
        struct cursor field = take_until(&line, ": \t");
        after_host = take_word(&field, "host") && !cursor_left(&field);
        if (!after_host)
            continue;
        if (has_host || folded || !take_word(&line, ":"))
            return OPENING_MALFORMED;
        has_host = true;
        skip_any(&line, " \t");
        if (cursor_left(&line) && !claim_authority(claims, line))
            return OPENING_MALFORMED;
    }
    return final && has_host ? OPENING_COMPLETE : OPENING_INCOMPLETE;
}

/* Is it, or could it become, a method and a blank that leave little doubt? */
static bool starts_like_http(struct cursor line)
{
    static const char *const methods[] = {"GET ",     "HEAD ",    "POST ",  "PUT ",  "DELETE ",
                                          "CONNECT ", "OPTIONS ", "TRACE ", "PATCH "};

    for (size_t i = 0; line.len && i < ARRAY_SIZE(methods); i++)
        if (memcmp(line.data, methods[i], MIN(line.len, strlen(methods[i]))) == 0)
            return true;
    return false;
}

/* Any method will do for a server, so it is the version that makes a line a request. */
static enum opening_kind parse_http(struct cursor in, bool last, struct claims *claims)
{
    bool full = in.len == OPENING_MAX;
    struct cursor line;

    skip_any(&in, "\r\n \t");
    bool whole = take_line(&in, &line);
    bool familiar = starts_like_http(line);
    struct cursor method = take_until(&line, " \t");
    if (method.len > METHOD_MAX || !is_token(method))
        return OPENING_COMPLETE;
    if (!whole && !last && familiar)
        return OPENING_INCOMPLETE;
    if (!whole && !last)
        return full && method.len ? OPENING_COMPLETE : OPENING_UNLIKELY;

    skip_any(&line, " \t");
    struct cursor target = take_until(&line, " \t");
    bool versioned = false;
    while (cursor_left(&line) && !versioned) {
        skip_any(&line, " \t");
        versioned = take_word(&line, "HTTP/");
        take_until(&line, " \t");
    }
    if (!versioned)
        return OPENING_COMPLETE;
    if (contains(cursor_over(line.data, line.len), "\r") || !claim_target(claims, target))
        return OPENING_MALFORMED;
    return parse_headers(in, last || full, claims);
}

static enum opening_kind parse_any(struct cursor in, bool last, struct claims *claims)
{
    struct cursor header = in;
    unsigned type = cursor_u8(&header), major = cursor_u8(&header);

    if (type < TLS_FIRST_RECORD_TYPE || type > TLS_LAST_RECORD_TYPE)
        return parse_http(in, last, claims);
    if (header.failed && !last)
        return type == TLS_HANDSHAKE ? OPENING_INCOMPLETE : OPENING_UNLIKELY;
    if (major == TLS_MAJOR_VERSION)
        return parse_tls(in, claims);
    if (major > TLS_LAX_MAJOR_VERSION)
        return OPENING_COMPLETE;

    /* Many binary protocols start with a small length, so it takes more to call this TLS. */
    cursor_take(&header, 1);
    size_t record_len = cursor_be(&header, 2);
    if (type == TLS_HANDSHAKE ? cursor_u8(&header) == TLS_CLIENT_HELLO
                              : type == TLS_ALERT && record_len == TLS_ALERT_BYTES)
        return parse_tls(in, claims);
    return header.failed && !last ? OPENING_UNLIKELY : OPENING_COMPLETE;
}

enum opening_kind opening_parse(const void *bytes, size_t len, bool last, struct claims *out)
{
    out->count = 0;
    enum opening_kind kind = parse_any(cursor_over(len ? bytes : "", len), last, out);
    bool undecided = kind == OPENING_INCOMPLETE || kind == OPENING_UNLIKELY;
    return undecided && (last || len == OPENING_MAX) ? OPENING_MALFORMED : kind;
}
