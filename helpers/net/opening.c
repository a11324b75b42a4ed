/*
 * Only decides which library reads the bytes. Servers take more than the standards allow, so
 * whatever one of them might read as TLS or HTTP counts as that, and is refused if the library
 * cannot read it.
 */
#include "helpers/net/opening.h"

#include <openssl/ssl.h>

#include "abi/net/rule.h"
#include "base/cursor.h"

#define TLS_LAX_MAJOR_VERSION 0x0f /* some servers take any record version up to this */
#define TLS_ALERT_BYTES       2

#define METHOD_MAX 64
#define BLANKS     " \t"

bool host_normalise(const char *text, size_t len, char out[HOST_NAME_BYTES])
{
    struct in6_addr ip;

    if (!ip_parse(text, len, &ip))
        return name_normalise(text, len, out);
    memcpy(out, text, len);
    out[len] = '\0';
    return true;
}

bool claims_add(struct claims *claims, const char *text, size_t len)
{
    return host_normalise(text, len, claims->names[claims->count++]);
}

/* Is it, or could it become, a method and a blank that leave little doubt? */
static bool starts_like_http(const char *line, size_t len)
{
    static const char *const methods[] = {"GET ",     "HEAD ",    "POST ",  "PUT ",  "DELETE ",
                                          "CONNECT ", "OPTIONS ", "TRACE ", "PATCH "};

    for (size_t i = 0; len && i < ARRAY_SIZE(methods); i++)
        if (memcmp(line, methods[i], MIN(len, strlen(methods[i]))) == 0)
            return true;
    return false;
}

/* Copies the first line that is not blank, without its end. Returns what follows it, or NULL. */
static const char *first_line(const char *bytes, const char *end, char line[OPENING_MAX + 1])
{
    while (bytes < end && *bytes && strchr(BLANKS "\r\n", *bytes))
        bytes++;
    const char *newline = memchr(bytes, '\n', end - bytes);
    size_t len = (newline ?: end) - bytes;

    len -= len && bytes[len - 1] == '\r';
    for (size_t i = 0; i < len; i++)
        line[i] = (char)(bytes[i] ?: 1); /* a NUL must not hide the rest */
    line[len] = '\0';
    return newline ? newline + 1 : NULL;
}

/* Any method will do for a server, so it is the version that makes a line a request. */
static enum opening_kind parse_text(const char *bytes, size_t len, bool last, struct claims *claims)
{
    char line[OPENING_MAX + 1];
    const char *end = bytes + len, *headers = first_line(bytes, end, line);
    size_t method_len = strcspn(line, BLANKS);
    bool full = len == OPENING_MAX;

    if (method_len > METHOD_MAX || strspn(line, TOKEN_BYTES) != method_len)
        return OPENING_COMPLETE;
    if (!headers && !last && starts_like_http(line, strlen(line)))
        return OPENING_INCOMPLETE;
    if (!headers && !last)
        return full && method_len ? OPENING_COMPLETE : OPENING_UNLIKELY;

    char *target = line + method_len + strspn(line + method_len, BLANKS);
    char *rest = target + strcspn(target, BLANKS);
    if (!strcasestr(rest, " HTTP/") && !strcasestr(rest, "\tHTTP/"))
        return OPENING_COMPLETE;
    if (strchr(line, '\r'))
        return OPENING_MALFORMED;
    *rest = '\0';
    if (!headers || !http_parse_target(target, claims))
        return OPENING_MALFORMED;
    claims->protocol =
        claims->count || strncasecmp(line, "CONNECT ", 8) == 0 ? SPEAKS_TO_PROXY : SPEAKS_HTTP;
    return http_parse_headers(headers, end - headers, last || full, claims);
}

static enum opening_kind parse_any(const void *bytes, size_t len, bool last, struct claims *claims)
{
    struct cursor header = cursor_over(bytes, len);
    unsigned type = cursor_u8(&header), major = cursor_u8(&header);

    if (type < SSL3_RT_CHANGE_CIPHER_SPEC || type > SSL3_RT_APPLICATION_DATA)
        return parse_text(bytes, len, last, claims);
    if (header.failed && !last)
        return type == SSL3_RT_HANDSHAKE ? OPENING_INCOMPLETE : OPENING_UNLIKELY;
    if (major == SSL3_VERSION_MAJOR)
        return type == SSL3_RT_HANDSHAKE ? tls_parse(bytes, len, claims) : OPENING_MALFORMED;
    if (major > TLS_LAX_MAJOR_VERSION)
        return OPENING_COMPLETE;

    /* Many binary protocols start with a small length, so it takes more to call this TLS. */
    cursor_take(&header, 1);
    size_t record_len = cursor_be(&header, 2);
    if (type == SSL3_RT_HANDSHAKE ? cursor_u8(&header) == SSL3_MT_CLIENT_HELLO
                                  : type == SSL3_RT_ALERT && record_len == TLS_ALERT_BYTES)
        return OPENING_MALFORMED;
    return header.failed && !last ? OPENING_UNLIKELY : OPENING_COMPLETE;
}

enum opening_kind opening_parse(const void *bytes, size_t len, bool last, struct claims *out)
{
    out->protocol = SPEAKS_OTHER;
    out->count = 0;
    enum opening_kind kind = parse_any(len ? bytes : "", len, last, out);
    bool undecided = kind == OPENING_INCOMPLETE || kind == OPENING_UNLIKELY;
    return undecided && (last || len == OPENING_MAX) ? OPENING_MALFORMED : kind;
}

/* The header of a short SETTINGS frame. */
bool opening_greets_in_http2(const void *bytes, size_t len)
{
    const uint8_t *header = bytes;

    return len >= HTTP2_GREETING_BYTES && !header[0] && !header[1] && header[2] % 6 == 0 &&
           memcmp(header + 3, "\4\0\0\0\0\0", 6) == 0;
}
