#include "helpers/net/opening.h"

#include <http_parser.h>
#include <stdio.h>
#include <strings.h>

struct head {
    struct claims *claims;
    bool has_host, in_host, ended;
};

bool http_parse_authority(const char *text, size_t len, char host[HOST_NAME_BYTES], uint16_t *port)
{
    char url[2 * HOST_NAME_BYTES];
    struct http_parser_url parts = {0};
    size_t url_len = snprintf(url, sizeof url, "http://%.*s", (int)len, text);

    if (url_len >= sizeof url || http_parser_parse_url(url, url_len, false, &parts) ||
        (parts.field_set & ~(1 << UF_SCHEMA | 1 << UF_HOST | 1 << UF_PORT)) || strchr(url, '@'))
        return false;
    const char *start = url + parts.field_data[UF_HOST].off;
    size_t bracket = start[-1] == '[';
    if (parts.field_set & 1 << UF_PORT)
        *port = parts.port;
    return host_normalise(start - bracket, parts.field_data[UF_HOST].len + 2 * bracket, host);
}

static bool claim_authority(const char *text, size_t len, struct claims *claims)
{
    return http_parse_authority(text, len, claims->names[claims->count++], &(uint16_t){0});
}

bool http_parse_target(const char *target, struct claims *out)
{
    const char *rest = target + strcspn(target, ":/");

    return strncmp(rest, "://", 3) != 0 || claim_authority(rest + 3, strcspn(rest + 3, "/?#"), out);
}

static int on_field(http_parser *parser, const char *name, size_t len)
{
    struct head *head = parser->data;
    bool had_host = head->has_host;

    head->in_host = len == strlen("host") && strncasecmp(name, "host", len) == 0;
    head->has_host |= head->in_host;
    return (head->in_host && had_host) || memchr(name, ' ', len) ? -1 : 0;
}

static int on_value(http_parser *parser, const char *value, size_t len)
{
    struct head *head = parser->data;
    bool is_host = head->in_host;

    head->in_host = false;
    while (len && (value[len - 1] == ' ' || value[len - 1] == '\t'))
        len--;
    return is_host && len && !claim_authority(value, len, head->claims) ? -1 : 0;
}

static int on_end(http_parser *parser)
{
    ((struct head *)parser->data)->ended = true;
    return -1; /* the body is not ours to read */
}

bool http_lines_are_ambiguous(const char *bytes, size_t len)
{
    for (size_t i = 0; i + 1 < len; i++)
        if (bytes[i] == '\r' ? bytes[i + 1] != '\n'
                             : bytes[i] == '\n' && (bytes[i + 1] == ' ' || bytes[i + 1] == '\t'))
            return true;
    return false;
}

enum opening_kind http_parse_headers(const char *bytes, size_t len, bool final, struct claims *out)
{
    /* The library knows only some methods, and a server may take any. So it is given this line. */
    static const char request_line[] = "GET / HTTP/1.1\r\n";
    static const http_parser_settings callbacks = {
        .on_header_field = on_field, .on_header_value = on_value, .on_headers_complete = on_end};
    const char *last_line_end = memrchr(bytes, '\n', len);
    struct head head = {.claims = out};
    http_parser parser = {.data = &head};

    if (!last_line_end)
        return OPENING_INCOMPLETE;
    http_parser_init(&parser, HTTP_REQUEST);
    http_parser_execute(&parser, &callbacks, request_line, strlen(request_line));
    size_t read = http_parser_execute(&parser, &callbacks, bytes, last_line_end + 1 - bytes);
    if ((parser.http_errno && !head.ended) ||
        http_lines_are_ambiguous(bytes, MIN(read + head.ended, len)))
        return OPENING_MALFORMED;
    return head.ended || (final && head.has_host) ? OPENING_COMPLETE : OPENING_INCOMPLETE;
}
