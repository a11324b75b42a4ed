#include "abi/net/attempt.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

int attempt_from_request(const struct net_request *request, struct attempt *out)
{
    size_t name_len = strnlen(request->name, sizeof request->name);
    bool is_lookup = request->operation == NET_LOOKUP || request->operation == NET_RECORDS;

    *out = (struct attempt){.kind = ATTEMPT_LOOKUP};
    if ((name_len || is_lookup) && !name_normalise(request->name, name_len, out->name))
        return -EINVAL;
    if (is_lookup)
        return 0;
    if (request->operation != NET_CONNECT && request->operation != NET_DATAGRAMS)
        return -EINVAL;
    out->kind = request->operation == NET_CONNECT ? ATTEMPT_TCP : ATTEMPT_UDP;
    out->to = request->to;
    out->resolved = !name_len;
    return request->to.port ? 0 : -ECONNREFUSED;
}

static bool is_visible(const char *text, size_t size)
{
    while (size && *text > ' ' && *text <= '~')
        text++, size--;
    return size && !*text;
}

bool attempt_request_is_text(const struct attempt *attempt)
{
    return is_visible(attempt->method, sizeof attempt->method) &&
           is_visible(attempt->path, sizeof attempt->path);
}

struct host_text attempt_host(const struct attempt *attempt)
{
    const char *given = attempt->claim[0] ? attempt->claim : attempt->name;
    struct in6_addr ip;
    struct host_text out;

    if (!*given)
        ip = attempt->to.ip;
    if (*given && !ip_parse(given, strlen(given), &ip))
        strcpy(out.text, given);
    else if (ip_is_v4(ip))
        inet_ntop(AF_INET, &ip.s6_addr32[3], out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, &ip, out.text, sizeof out.text);
    return out;
}

struct rule_text attempt_rule(const struct attempt *attempt)
{
    struct host_text host = attempt_host(attempt);
    struct rule_text out;
    char *at = attempt->path[0] ? stpcpy(stpcpy(out.text, attempt->method), " ") : out.text;

    if (!attempt->to.port)
        at = stpcpy(at, host.text);
    else
        at +=
            sprintf(at, strchr(host.text, ':') ? "[%s]:%u" : "%s:%u", host.text, attempt->to.port);
    strcpy(at, attempt->path);
    return out;
}

void attempt_aim(struct attempt *attempt, const char *host, uint16_t port)
{
    *attempt = (struct attempt){attempt->kind, .to.port = port};
    attempt->resolved = ip_parse(host, strlen(host), &attempt->to.ip);
    if (!attempt->resolved)
        strcpy(attempt->name, host);
}
