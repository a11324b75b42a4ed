#include <criterion/criterion.h>

#include "abi/net/rule.h"
#include "base/text.h"
#include "helpers/net/opening.h"
#include "netstack-shim/dns/dns.h"

static struct claims claims;

static enum opening_kind parse(const char *text)
{
    return opening_parse(text, strlen(text), false, &claims);
}

static void put(struct text *out, size_t value, size_t width)
{
    while (width--)
        text_append(out, &(char){(char)(value >> (8 * width))}, 1);
}

/* A ClientHello with `copies` server_name extensions, in records of at most `record_max` bytes. */
static struct text hello(const char *name, size_t copies, size_t record_max)
{
    AUTO_TEXT struct text body = {0};
    struct text out = {0};
    size_t len = strlen(name), extensions = copies * (len + 9);

    put(&body, 1, 1);
    put(&body, 43 + extensions, 3);
    text_append(&body, "\3\3thirty-two bytes of random data.\0\0\2\x13\1\1\0", 41);
    put(&body, extensions, 2);
    while (copies--) {
        put(&body, len + 5, 4);
        put(&body, len + 3, 2);
        put(&body, len, 3);
        text_append(&body, name, len);
    }
    for (size_t at = 0; at < body.len; at += record_max) {
        put(&out, 0x160301, 3);
        put(&out, MIN(record_max, body.len - at), 2);
        text_append(&out, body.data + at, MIN(record_max, body.len - at));
    }
    return out;
}

Test(tls, is_held_until_whole_however_it_is_split)
{
    for (size_t record_max = 1; record_max < 80; record_max++) {
        AUTO_TEXT struct text bytes = hello("Example.com.", 1, record_max);
        for (size_t len = 1; len < bytes.len; len++)
            cr_assert_eq(opening_parse(bytes.data, len, false, &claims), OPENING_INCOMPLETE);
        cr_assert_eq(opening_parse(bytes.data, bytes.len - 1, true, &claims), OPENING_MALFORMED);
        cr_assert_eq(opening_parse(bytes.data, bytes.len, false, &claims), OPENING_COMPLETE);
        cr_assert_eq(claims.count, 1);
        cr_assert_str_eq(claims.names[0], "example.com");
    }
}

Test(tls, may_have_no_name_but_not_two_or_a_bad_one)
{
    AUTO_TEXT struct text none = hello("", 0, 999), two = hello("a.com", 2, 999);
    AUTO_TEXT struct text bad = hello("a.com b.com", 1, 999);

    cr_assert_eq(opening_parse(none.data, none.len, false, &claims), OPENING_COMPLETE);
    cr_assert_eq(claims.count, 0);
    cr_assert_eq(opening_parse(two.data, two.len, false, &claims), OPENING_MALFORMED);
    cr_assert_eq(opening_parse(bad.data, bad.len, false, &claims), OPENING_MALFORMED);
    cr_assert_eq(parse("\x15\3\1\1\1 an alert first"), OPENING_MALFORMED);
}

Test(tls, odd_record_version_hides_nothing)
{
    AUTO_TEXT struct text bytes = hello("a.com", 1, 999);
    bytes.data[1] = 4;
    cr_assert_eq(opening_parse(bytes.data, bytes.len, false, &claims), OPENING_MALFORMED);
    cr_assert_eq(opening_parse("\x15\4\0\0\2\1\0", 7, false, &claims), OPENING_MALFORMED);
}

Test(http, is_held_until_the_headers_end)
{
    const char *request = "GET / HTTP/1.1\r\nAccept: */*\r\nhOsT:\tA.com:80 \r\n\r\n";
    for (size_t len = 1; len < strlen(request); len++)
        cr_assert_eq(opening_parse(request, len, false, &claims), OPENING_INCOMPLETE);
    cr_assert_eq(parse(request), OPENING_COMPLETE);
    cr_assert_str_eq(claims.names[0], "a.com");
}

Test(http, finds_the_host_wherever_a_server_would)
{
    const char *requests[] = {
        "\r\n\r\nGET / HTTP/1.1\nHost: evil.com\n\n",
        "frobnicate  /a b  http/1.0\r\nHost: evil.com\r\n\r\n",
        "GET http://evil.com/ HTTP/1.1\r\nHost: a.com\r\n\r\n",
        "GET http://evil.com:80?q HTTP/1.0\r\n\r\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        cr_assert_eq(parse(requests[i]), OPENING_COMPLETE, "%s", requests[i]);
        cr_assert_gt(claims.count, 0);
        cr_assert_str_eq(claims.names[0], "evil.com");
    }
    cr_assert_eq(parse("GET / HTTP/1.1\r\nHost: [::1]:80\r\n\r\n"), OPENING_COMPLETE);
    cr_assert_str_eq(claims.names[0], "[::1]");
    cr_assert_eq(parse("GET / HTTP/1.1\r\nHost: my_db\r\n\r\n a body\r that is\n odd"),
                 OPENING_COMPLETE);
    cr_assert_str_eq(claims.names[0], "my_db");
}

Test(http, refuses_what_servers_disagree_on)
{
    const char *requests[] = {
        "GET / HTTP/1.1\r\nHost: a.com\r\nHost: evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\nHost : evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\nX: y\r\n Host: evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.com\r\n .evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\nX: y\rHost: evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\nX: y\r\n\rHost: evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\nHost\t: evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\n Host: evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\nHost:\r\n evil.com\r\n\r\n",
        "GET / HTTP/1.1\rHost: evil.com\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.com:80@evil.com\r\n\r\n",
        "GET http://a.com@evil.com/ HTTP/1.1\r\n\r\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        cr_assert_eq(parse(requests[i]), OPENING_MALFORMED, "%s", requests[i]);
}

Test(http, padding_cannot_push_the_host_out_of_sight)
{
    static char request[OPENING_MAX];
    const char *starts[] = {"GET /", "GET / HTTP/1.1\r\nX: ", "\n"};

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        memset(request, starts[i][0] == '\n' ? '\n' : 'a', sizeof request);
        memcpy(request, starts[i], strlen(starts[i]));
        cr_assert_eq(opening_parse(request, sizeof request, false, &claims), OPENING_MALFORMED);
    }
}

Test(other_protocols, are_never_held)
{
    const char *decided[] = {"SSH-2.0-OpenSSH\r\n", "EHLO a.com\r\n", "GET key\r\n", "*1\r\n",
                             "\1"};

    for (size_t i = 0; i < ARRAY_SIZE(decided); i++) {
        cr_assert_eq(parse(decided[i]), OPENING_COMPLETE, "%s", decided[i]);
        cr_assert_eq(claims.count, 0);
    }
    cr_assert_eq(parse("ping"), OPENING_UNLIKELY);
    cr_assert_eq(opening_parse("GET key", 7, true, &claims), OPENING_COMPLETE);
    cr_assert_eq(opening_parse(NULL, 0, true, &claims), OPENING_COMPLETE);
}

#define QUERY_HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define ASKING(name) QUERY_HEADER name "\0\0\1\0\1", sizeof(QUERY_HEADER name) + 4

Test(dns, answer_echoes_the_question)
{
    static const char expected[] = "\x12\x34\x85\x80\0\1\0\1\0\0\0\0\1X\3org\0\0\1\0\1"
                                   "\xc0\x0c\0\1\0\1\0\0\2\x58\0\4\1\2\3\4";
    struct dns_record record = dns_address_record(0x01020304);
    uint8_t reply[DNS_MESSAGE_MAX];
    struct dns_query query;

    cr_assert_eq(dns_parse_query(ASKING("\1X\3org"), &query), ns_r_noerror);
    cr_assert_str_eq(query.name, "X.org");
    cr_assert_eq(dns_write_reply(&query, ns_r_noerror, &record, reply), sizeof expected - 1);
    cr_assert_arr_eq(reply, expected, sizeof expected - 1);
    cr_assert_eq(dns_parse_query(reply, sizeof expected - 1, &query), DNS_NO_REPLY);
}

Test(dns, refuses_names_that_text_cannot_hold)
{
    char name[HOST_NAME_BYTES];
    struct dns_query query;

    cr_assert_eq(dns_parse_query(ASKING("\5x.org"), &query), ns_r_noerror);
    cr_assert_not(name_normalise(query.name, strlen(query.name), name));
    cr_assert_eq(dns_parse_query(ASKING("\1x\5org\0z"), &query), ns_r_noerror);
    cr_assert_not(name_normalise(query.name, strlen(query.name), name));
    cr_assert_eq(dns_parse_query(ASKING("\xc0\x0c"), &query), ns_r_formerr);
    cr_assert_eq(dns_parse_query(QUERY_HEADER "\7x", 14, &query), ns_r_formerr);
    cr_assert_eq(dns_parse_query(QUERY_HEADER, 11, &query), DNS_NO_REPLY);
}
