#include "abi/net/rule.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#include "abi/net/path.h"

#define LABEL_MAX      63
#define NAME_MAX_CHARS 253
#define V4_PREFIX      96

#define DIGITS  "0123456789"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define BLANKS  " \t\r\n"

/* Resolvers read "127.1" and "0x7f000001" as addresses. */
static bool is_number(const char *label)
{
    if (strncmp(label, "0x", 2) == 0)
        return !label[2 + strspn(label + 2, DIGITS "abcdef")];
    return !label[strspn(label, DIGITS)];
}

bool name_normalise(const char *text, size_t len, char out[HOST_NAME_BYTES])
{
    if (len && text[len - 1] == '.')
        len--;
    if (len > NAME_MAX_CHARS || memchr(text, '\0', len))
        return false;
    for (size_t i = 0; i < len; i++)
        out[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    out[len] = '\0';

    for (const char *label = out;;) {
        size_t label_len = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);
        if (!label_len || label_len > LABEL_MAX || *label == '-')
            return false;
        if (label[label_len] != '.')
            return !label[label_len] && !is_number(label);
        label += label_len + 1;
    }
}

bool ip_parse(const char *text, size_t len, struct in6_addr *out)
{
    char copy[INET6_ADDRSTRLEN] = "";
    struct in_addr v4;
    bool bracketed = len >= 2 && text[0] == '[' && text[len - 1] == ']';

    if (bracketed) {
        text++;
        len -= 2;
    }
    if (len >= sizeof copy || memchr(text, '\0', len))
        return false;
    memcpy(copy, text, len);
    if (bracketed || inet_pton(AF_INET, copy, &v4) != 1)
        return inet_pton(AF_INET6, copy, out) == 1;
    *out = ip_from_v4(ntohl(v4.s_addr));
    return true;
}

static bool in_network(struct in6_addr ip, struct in6_addr network, unsigned prefix)
{
    unsigned bytes = prefix / 8, bits = prefix % 8;

    if (memcmp(&ip, &network, bytes) != 0)
        return false;
    return !bits || (ip.s6_addr[bytes] ^ network.s6_addr[bytes]) >> (8 - bits) == 0;
}

/* An address under NAT64's well-known prefix leads to the IPv4 address within it. */
static struct in6_addr without_nat64(struct in6_addr ip)
{
    static const struct in6_addr nat64 = {.s6_addr = {0x00, 0x64, 0xff, 0x9b}};
    return in_network(ip, nat64, V4_PREFIX) ? ip_from_v4(ip_to_v4(ip)) : ip;
}

#define V4(a, b, c, d, bits)                                                                       \
    {                                                                                              \
        {.s6_addr = {[10] = 0xff, 0xff, a, b, c, d}}, V4_PREFIX + (bits)                           \
    }
#define V6(a, b, bits)                                                                             \
    {                                                                                              \
        {.s6_addr = {(a) >> 8, (a) % 256, (b) >> 8, (b) % 256}}, bits                              \
    }

static const struct network {
    struct in6_addr ip;
    unsigned prefix;
} global_v6 = V6(0x2000, 0, 3), special[] = {
                                    V4(0, 0, 0, 0, 8),        /* this host */
                                    V4(10, 0, 0, 0, 8),       /* private */
                                    V4(100, 64, 0, 0, 10),    /* carrier NAT */
                                    V4(127, 0, 0, 0, 8),      /* loopback */
                                    V4(168, 63, 129, 16, 32), /* Azure's host agent */
                                    V4(169, 254, 0, 0, 16),   /* link-local, and cloud metadata */
                                    V4(172, 16, 0, 0, 12),    /* private */
                                    V4(192, 0, 0, 0, 24),     /* protocol assignments */
                                    V4(192, 0, 2, 0, 24),     /* documentation */
                                    V4(192, 88, 99, 0, 24),   /* 6to4 relays */
                                    V4(192, 168, 0, 0, 16),   /* private */
                                    V4(198, 18, 0, 0, 15),    /* benchmarks */
                                    V4(198, 51, 100, 0, 24),  /* documentation */
                                    V4(203, 0, 113, 0, 24),   /* documentation */
                                    V4(224, 0, 0, 0, 3),   /* multicast, reserved and broadcast */
                                    V6(0x2001, 0, 23),     /* protocol assignments, and Teredo */
                                    V6(0x2001, 0xdb8, 32), /* documentation */
                                    V6(0x2002, 0, 16),     /* 6to4 */
                                    V6(0x3fff, 0, 20),     /* documentation */
};

bool ip_is_public(struct in6_addr ip)
{
    ip = without_nat64(ip);
    for (size_t i = 0; i < ARRAY_SIZE(special); i++)
        if (in_network(ip, special[i].ip, special[i].prefix))
            return false;
    return ip_is_v4(ip) || in_network(ip, global_v6.ip, global_v6.prefix);
}

/* A decimal number of at most `max`, or -1. */
static long number(const char *text, size_t len, long max)
{
    long value = 0;

    for (size_t i = 0; i < len; i++)
        if (text[i] < '0' || text[i] > '9' || (value = value * 10 + text[i] - '0') > max)
            return -1;
    return len ? value : -1;
}

bool ports_parse(const char *text, size_t len, struct port_range *out)
{
    const char *dash = memchr(text, '-', len);
    long first = number(text, dash ? (size_t)(dash - text) : len, UINT16_MAX);
    long last = dash ? number(dash + 1, text + len - dash - 1, UINT16_MAX) : first;

    *out = (struct port_range){first, last};
    return first > 0 && last >= first;
}

static const char *parse_network(const char *text, size_t len, const char *slash, struct rule *out)
{
    size_t ip_len = slash - text;
    unsigned implied = memchr(text, ':', ip_len) ? 0 : V4_PREFIX;

    if (!ip_parse(text, ip_len, &out->ip))
        return "a path needs a method, as in 'GET example.com/docs/*', and a prefix length an "
               "address, as in 10.0.0.0/8";
    long bits = number(slash + 1, len - ip_len - 1, 128 - implied);
    out->prefix = implied + bits;
    return bits < 0 ? "the prefix length is at most 32 for IPv4 and 128 for IPv6" : NULL;
}

static const char *parse_host(const char *text, size_t len, struct rule *out)
{
    const char *slash = memchr(text, '/', len);
    size_t wildcard = len >= 2 && memcmp(text, "*.", 2) == 0 ? 2 : 0;

    out->kind = RULE_NETWORK;
    if (slash && text[0] == '[' && text[len - 1] == ']')
        return parse_network(text + 1, len - 2, slash, out);
    if (slash)
        return parse_network(text, len, slash, out);
    if (ip_parse(text, len, &out->ip))
        return NULL;

    out->kind = len == 1 && *text == '*' ? RULE_PUBLIC : wildcard ? RULE_SUBDOMAINS : RULE_NAME;
    if (out->kind == RULE_PUBLIC || name_normalise(text + wildcard, len - wildcard, out->name))
        return NULL;
    if (memchr(text + wildcard, '*', len - wildcard))
        return "a * stands alone, or first, as in *.example.com";
    if (memchr(text, ',', len))
        return "give each rule an option of its own";
    return "that is not a host name (in ASCII), an address or a CIDR";
}

/* The colon before a port, or NULL. Bare IPv6 has several colons and no port. */
static const char *port_colon(const char *text, size_t len)
{
    const char *last = memrchr(text, ':', len);

    if (!last || last == memchr(text, ':', len) || last[-1] == ']' ||
        memchr(text, '/', last - text))
        return last;
    return NULL;
}

static const char *parse_host_and_port(const char *text, size_t len, struct rule *out)
{
    const char *colon = port_colon(text, len);

    if (colon && !ports_parse(colon + 1, text + len - colon - 1, &out->ports))
        return "a port is a number from 1 to 65535, or a range such as 8000-8009";
    return parse_host(text, colon ? (size_t)(colon - text) : len, out);
}

/* "GET,HEAD" or "get, head". Returns what follows that and its blanks, or NULL. */
static const char *parse_methods(const char *text, struct rule *out)
{
    for (size_t used = 0;; text += 1 + strspn(text + 1, BLANKS)) {
        size_t len = *text == '*' ? 1 : strspn(text, LETTERS "-_");

        if (!len || used + len + 1 >= sizeof out->methods)
            return NULL;
        while (len--)
            out->methods[used++] = (char)toupper(*text++);
        if (*text != ',')
            return strspn(text, BLANKS) ? text + strspn(text, BLANKS) : NULL;
        out->methods[used++] = ',';
    }
}

static const char *parse_path(const char *text, size_t len, struct rule *out)
{
    char normal[PATH_GROWTH * RULE_PATH_BYTES], loose[sizeof normal + 1];

    if (memchr(text, '?', len))
        return "a rule matches the path, and not the query";
    if (len < RULE_PATH_BYTES && !(path_normalise(text, len, normal) && path_loosen(normal, loose)))
        return "that is not a path as a URL would have it";
    if (len >= RULE_PATH_BYTES || strlen(normal) >= RULE_PATH_BYTES)
        return "a path has at most 511 bytes";
    strcpy(out->path, normal);
    return NULL;
}

static const char *parse_http(const char *text, const char *end, struct rule *out)
{
    const char *host = parse_methods(text, out);
    const char *path = host && host < end ? memchr(host, '/', end - host) : NULL;

    if (!path || strcspn(host, BLANKS) < (size_t)(end - host))
        return "an HTTP rule is METHOD HOST[:PORT]/PATH, as in 'GET,HEAD example.com/docs/*'";
    return parse_host_and_port(host, path - host, out) ?: parse_path(path, end - path, out);
}

const char *rule_parse(const char *text, struct rule *out)
{
    *out = (struct rule){.prefix = 128, .ports = {0, UINT16_MAX}};
    text += strspn(text, BLANKS);
    size_t len = strlen(text);
    while (len && strchr(BLANKS, text[len - 1]))
        len--;
    snprintf(out->text, sizeof out->text, "%.*s", (int)len, text);
    if (strstr(text, "://"))
        return "a rule is a host and perhaps a port, or 'METHOD HOST/PATH', not a URL";
    return strcspn(text, BLANKS) < len ? parse_http(text, text + len, out)
                                       : parse_host_and_port(text, len, out);
}

bool rule_matches_name(const struct rule *rule, const char *name)
{
    size_t len = strlen(name), domain_len = strlen(rule->name);

    if (rule->kind == RULE_NAME)
        return strcmp(name, rule->name) == 0;
    if (rule->kind == RULE_NETWORK || strcmp(name, HOST_ALIAS) == 0)
        return false; /* no wildcard opens the host */
    return rule->kind == RULE_PUBLIC || (len > domain_len && name[len - domain_len - 1] == '.' &&
                                         strcmp(name + len - domain_len, rule->name) == 0);
}

static bool network_has(const struct rule *rule, struct in6_addr ip)
{
    bool v4_rule = ip_is_v4(rule->ip) && rule->prefix >= V4_PREFIX;
    return v4_rule == ip_is_v4(ip) && in_network(ip, rule->ip, rule->prefix);
}

bool rule_matches_ip(const struct rule *rule, struct in6_addr ip)
{
    if (rule->kind == RULE_PUBLIC)
        return ip_is_public(ip);
    return rule->kind == RULE_NETWORK &&
           (network_has(rule, ip) || network_has(rule, without_nat64(ip)));
}

static bool has_method(const struct rule *rule, const char *method)
{
    for (const char *at = rule->methods; *at; at += *at == ',') {
        size_t len = strcspn(at, ",");

        if (*at == '*' || (strncmp(at, method, len) == 0 && !method[len]))
            return true;
        at += len;
    }
    return false;
}

static bool matches_loosely(const struct rule *rule, const struct request_line *request, int flags)
{
    char glob[RULE_PATH_BYTES + 1];

    if (!path_loosen(rule->path, glob))
        return false;
    if (rule->path[strlen(rule->path) - 1] == '*') /* which takes the final slash itself */
        glob[strlen(glob) - 1] = '\0';
    return fnmatch(glob, request->loose_path, flags) == 0;
}

bool rule_allows_request(const struct rule *rule, const struct request_line *request)
{
    return has_method(rule, request->method) && fnmatch(rule->path, request->path, 0) == 0 &&
           matches_loosely(rule, request, 0);
}

bool rule_denies_request(const struct rule *rule, const struct request_line *request)
{
    return has_method(rule, request->method) &&
           (fnmatch(rule->path, request->path, FNM_CASEFOLD) == 0 ||
            matches_loosely(rule, request, FNM_CASEFOLD));
}
