/*
 * --proxy, and the variables that stand in for it, as curl reads them. A URL may hold a password,
 * so no message shows any part of one.
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <strings.h>

#include "abi/net/proxy.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "cmd/plan/plan.h"

#define BLANKS              " \t\r\n"
#define AUTHORITY_BYTES_MAX (16 * MIB)

static const struct {
    const char *prefix;
    uint16_t port;
} schemes[] = {
    [PROXY_HTTP] = {"http://", 1080},
    [PROXY_HTTPS] = {"https://", 443},
    [PROXY_SOCKS5] = {"socks5://", 1080},
    [PROXY_SOCKS5H] = {"socks5h://", 1080},
};

/* For each use, the first of these that is set counts. */
static const char *const variables[PROXY_USES][5] = {
    [PROXY_FOR_HTTP] = {"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"},
    [PROXY_FOR_HTTPS] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"},
    [PROXY_FOR_OTHERS] = {"all_proxy", "ALL_PROXY", "https_proxy", "HTTPS_PROXY"},
};

static const char *first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && value[strspn(value, BLANKS)])
            return *names;
    }
    return NULL;
}

/* A % that two hex digits do not follow is itself. */
static bool percent_decode(const char *text, char out[PROXY_SECRET_BYTES], size_t max)
{
    for (size_t len = 0; *text; len++) {
        bool escaped = *text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]);
        long byte = escaped ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : *text;

        if (!byte || len == max)
            return false;
        out[len] = (char)byte;
        text += escaped ? strlen("%00") : 1;
    }
    return true;
}

static const char *parse_login(char *login, struct proxy *out)
{
    size_t max = out->kind >= PROXY_SOCKS5 ? SOCKS_SECRET_MAX : PROXY_SECRET_BYTES - 1;
    const char *user = strsep(&login, ":");

    if (percent_decode(user, out->user, max) && percent_decode(login ?: "", out->password, max))
        return NULL;
    return word_printf("the user's name and the password may have %zu bytes each, and no NUL", max);
}

static const char *parse_host(char *host, struct proxy *out)
{
    host[strcspn(host, "/?#")] = '\0';

    char *colon = strchr(strchr(host, ']') ?: host, ':');
    size_t len = colon ? (size_t)(colon - host) : strlen(host);
    struct port_range ports = {schemes[out->kind].port, schemes[out->kind].port};

    if (colon && colon[1] &&
        (!ports_parse(colon + 1, strlen(colon + 1), &ports) || ports.first != ports.last))
        return "its port is not a number from 1 to 65535";
    out->at.port = ports.first;
    if (ip_parse(host, len, &out->at.ip) || name_normalise(host, len, out->name))
        return NULL;
    return "expected [SCHEME://][USER:PASSWORD@]HOST[:PORT], as in http://proxy.example:3128";
}

/* NULL, or what is wrong with it. */
static const char *parse_url(const char *given, struct proxy *out)
{
    char *url = word_printf("%s", given + strspn(given, BLANKS));

    for (size_t len = strlen(url); len && strchr(BLANKS, url[len - 1]);)
        url[--len] = '\0';
    for (out->kind = PROXY_SOCKS5H; out->kind; out->kind--)
        if (strncasecmp(url, schemes[out->kind].prefix, strlen(schemes[out->kind].prefix)) == 0)
            break;
    if (out->kind)
        url += strlen(schemes[out->kind].prefix);
    else if (strstr(url, "://"))
        return "its scheme is not http, https, socks5 or socks5h";
    else
        out->kind = PROXY_HTTP;

    char *at = strrchr(url, '@');
    if (!at)
        return parse_host(url, out);
    *at = '\0';
    return parse_login(url, out) ?: parse_host(at + 1, out);
}

/* A name stands for those below it too. Other programs pass over an entry that they cannot read. */
static size_t add_exceptions(struct text *rules)
{
    const char *variable = first_set((const char *const[]){"no_proxy", "NO_PROXY", NULL});
    char *rest = variable ? word_printf("%s", getenv(variable)) : NULL;

    for (const char *entry; (entry = strsep(&rest, "," BLANKS));) {
        struct rule rule;

        entry += strncmp(entry, "*.", 2) == 0;
        if (rule_parse(entry + (*entry == '.'), &rule))
            continue;
        text_append(rules, &rule, sizeof rule);
        if (rule.kind == RULE_NAME) {
            rule.kind = RULE_SUBDOMAINS;
            text_append(rules, &rule, sizeof rule);
        }
    }
    return rules->len / sizeof(struct rule);
}

static int read_authorities(struct text *out)
{
    const char *path = getenv("SSL_CERT_FILE") ?: "";

    if (!*path) {
        read_host_roots(out);
        return 0;
    }

    AUTO_CLOSE int fd = open_formatted(O_RDONLY, "%s", path);
    int error = fd < 0 ? fd : read_whole(fd, AUTHORITY_BYTES_MAX, out);
    return error ? complain_errno(error, "SSL_CERT_FILE %s", path) : 0;
}

static int find_proxies(struct proxy_settings *settings, const char *chosen)
{
    for (size_t use = 0; use < PROXY_USES; use++) {
        const char *source = chosen ? "--proxy" : first_set(variables[use]);
        const char *problem =
            source ? parse_url(chosen ?: getenv(source), &settings->proxies[use]) : NULL;

        if (problem)
            return complain(-EINVAL, "%s: %s%s", source, problem,
                            chosen ? "" : "; --proxy off goes without it");
    }
    /* psql and ssh pay https_proxy no heed, and most proxies would refuse them. */
    settings->proxies[PROXY_FOR_OTHERS].is_last_resort =
        !chosen && !first_set((const char *const[]){"all_proxy", "ALL_PROXY", NULL});
    return 0;
}

static bool has_kind(const struct proxy_settings *settings, enum proxy_kind first,
                     enum proxy_kind last)
{
    for (size_t use = 0; use < PROXY_USES; use++)
        if (first <= settings->proxies[use].kind && settings->proxies[use].kind <= last)
            return true;
    return false;
}

int plan_proxy(struct plan *plan)
{
    const struct options *options = plan->options;
    bool may_connect = options->allow.count || options->secrets.count || options->ask_net;

    if (options->proxy ? strcasecmp(options->proxy, "off") == 0
                       : !may_connect || options->container)
        return 0;

    struct proxy_settings settings = {.chosen = options->proxy};
    AUTO_TEXT struct text exceptions = {0}, authorities = {0};
    int error = find_proxies(&settings, options->proxy);

    if (!error && has_kind(&settings, PROXY_HTTPS, PROXY_HTTPS))
        error = read_authorities(&authorities);
    if (error || !has_kind(&settings, PROXY_HTTP, PROXY_SOCKS5H))
        return error;
    settings.exception_count = add_exceptions(&exceptions);
    settings.authority_bytes = authorities.len;
    text_append(&plan->proxy_setup, &settings, sizeof settings);
    text_append(&plan->proxy_setup, exceptions.data, exceptions.len);
    text_append(&plan->proxy_setup, authorities.data, authorities.len);
    if (plan->proxy_setup.failed || exceptions.failed)
        return complain_errno(-ENOMEM, "cannot describe the proxy");
    return 0;
}
