/*
 * A request can name three hosts: the one that it is sent to, the one in its Host, and one in its
 * target. A server, a front end or a proxy may go by any of them, so it must pass for each.
 */
#include "helpers/http/exchange/judge.h"

#include <stdio.h>

#include "abi/net/path.h"

#define NO_FAULT   FAULT_COUNT
#define HOSTS_MAX  3
#define PATH_BYTES (PATH_GROWTH * HTTP_PATH_MAX + 2)

struct hearing {
    const struct origin *origin;
    struct head *request;
    bool is_connect;
    struct attempt hosts[HOSTS_MAX]; /* the most telling comes last */
    size_t host_count;
    size_t path_at; /* where the path begins, in the target */
    struct request_line line;
};

/* Of one request at a time. */
static char normal_path[PATH_BYTES], loose_path[PATH_BYTES];

/* A port in the authority counts only if the server `is_proxy`. */
static enum fault add_host(struct hearing *hearing, const char *authority, size_t len,
                           uint16_t port, bool is_proxy)
{
    const struct origin *origin = hearing->origin;
    struct attempt *host = &hearing->hosts[hearing->host_count++];
    uint16_t given = port;

    *host = origin->attempt;
    if (!http_parse_authority(authority, len, host->claim, &given) || !given)
        return FAULT_TARGET;
    if (origin->verified[0] && strcmp(attempt_host(host).text, origin->verified) != 0)
        return FAULT_OTHER_HOST;
    host->to.port = is_proxy && !origin->verified[0] ? given : origin->attempt.to.port;
    host->approved &= host->to.port == origin->attempt.to.port;
    /* A rule for the address says nothing of what may be done with a name's secret. */
    if (origin->secrets && !host->name[0])
        attempt_aim(host, origin->verified, host->to.port);
    return NO_FAULT;
}

static uint16_t port_of_scheme(const char *target)
{
    static const struct {
        const char *scheme;
        uint16_t port;
    } known[] = {{"http:", 80}, {"https:", 443}, {"ws:", 80}, {"wss:", 443}, {"ftp:", 21}};

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (strncasecmp(target, known[i].scheme, strlen(known[i].scheme)) == 0)
            return known[i].port;
    return 0;
}

static enum fault find_hosts(struct hearing *hearing)
{
    const struct head *request = hearing->request;
    const char *target = head_get(request, ":path") ?: "none",
               *rest = target + strcspn(target, ":/");
    const char *header = head_get(request, "host"), *pseudo = head_get(request, ":authority");
    const char *host = pseudo ?: header;
    bool is_absolute = strstr(rest, "://") == rest;
    uint16_t port = is_absolute ? port_of_scheme(target) : hearing->origin->attempt.to.port;
    enum fault fault = NO_FAULT;

    hearing->hosts[hearing->host_count++] = hearing->origin->attempt;
    if (hearing->is_connect && (pseudo || hearing->origin->verified[0]))
        return FAULT_TUNNEL;
    if (hearing->is_connect)
        return add_host(hearing, target, strlen(target), 0, true);
    if (head_count(request, "host") > 1 || (header && strcasecmp(header, host) != 0))
        return FAULT_TARGET;
    if (hearing->origin->verified[0] &&
        strcmp(head_get(request, ":scheme") ?: "https", "https") != 0)
        return FAULT_TARGET;
    if (host && *host)
        fault = add_host(hearing, host, strlen(host), port ?: 1, is_absolute);
    else if (hearing->origin->verified[0])
        fault = FAULT_TARGET; /* the server's default may be another site */
    if (fault != NO_FAULT || !is_absolute)
        return fault;

    if (hearing->origin->verified[0] && port != 443) /* it could be passed on without TLS */
        return FAULT_TARGET;

    size_t len = strcspn(rest += 3, "/?#");

    hearing->path_at = rest + len - target;
    fault = add_host(hearing, rest, len, port, true);
    /* Some clients leave the port out of Host, and a proxy takes it from the target. */
    if (host && *host)
        hearing->hosts[1].to.port = hearing->hosts[2].to.port;
    return fault;
}

static bool overrides_host(const struct head *request)
{
    static const char *const names[] = {"x?forwarded?host", "x?forwarded?server",   "x?host",
                                        "x?original?host",  "x?http?host?override", NULL};

    head_for_each(name, request) if (name_is_among(name, names) ||
                                     (strcasecmp(name, "forwarded") == 0 &&
                                      strcasestr(field_value(name), "host"))) return true;
    return false;
}

static bool has_override(const struct head *request)
{
    static const char *const names[] = {
        "x?http?method*",     "x?method?override", "x?original?method",
        "x?forwarded?method", "x?original?ur[il]", "x?forwarded?ur[il]",
        "x?forwarded?prefix", "x?rewrite?url",     NULL};

    head_for_each(name, request) if (name_is_among(name, names)) return true;
    return overrides_host(request);
}

/* The one reading of the method and the path that the rules judge, and the server gets. */
static enum fault read_line(struct hearing *hearing)
{
    const char *method = head_get(hearing->request, ":method");
    const char *path = head_get(hearing->request, ":path") + hearing->path_at;
    size_t len = strcspn(path, "?");

    if (len > HTTP_PATH_MAX)
        return FAULT_LONG_PATH;
    if (strlen(method) >= METHOD_BYTES || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")] ||
        !path_normalise(len ? path : "/", len ?: 1, normal_path) ||
        !path_loosen(normal_path, loose_path))
        return FAULT_TARGET;
    if (has_override(hearing->request))
        return FAULT_OVERRIDE;

    AUTO_TEXT struct text target = {0};

    text_printf(&target, "%.*s%s%s", (int)hearing->path_at, path - hearing->path_at, normal_path,
                path + len);
    if (target.failed)
        return FAULT_LARGE_HEAD;
    head_set(hearing->request, ":path", target.data);
    hearing->line =
        (struct request_line){head_get(hearing->request, ":method"), normal_path, loose_path};
    return head_failed(hearing->request) ? FAULT_LARGE_HEAD : NO_FAULT;
}

/* As a glob that matches it alone, unless it is too long. */
static void spell_path(const char *path, char out[RULE_PATH_BYTES])
{
    char *end = out + RULE_PATH_BYTES - sizeof "%00*";

    for (; *path && *path != '?' && out < end; path++) {
        uint8_t byte = *path;

        if (byte == '*' || byte == '[')
            out += sprintf(out, "[%c]", byte);
        else if (byte <= ' ' || byte > '~')
            out += sprintf(out, "%%%02X", byte);
        else
            *out++ = (char)byte;
    }
    strcpy(out, *path && *path != '?' ? "*" : "");
}

static void describe(const struct hearing *hearing, const struct attempt *host, bool with_path,
                     struct attempt *out)
{
    const char *method = head_get(hearing->request, ":method") ?: "";
    const char *path = (head_get(hearing->request, ":path") ?: "");

    *out = *host;
    out->kind = ATTEMPT_HTTP;
    if (host->claim[0])
        attempt_aim(out, host->claim, host->to.port);
    snprintf(out->method, sizeof out->method, "%s", method);
    if (with_path && !hearing->is_connect)
        spell_path(path + MIN(hearing->path_at, strlen(path)), out->path);
    if (out->path[0] != '/')
        out->path[0] = '\0';
}

static bool same_subject(const struct attempt *a, const struct attempt *b)
{
    return a->to.port == b->to.port && strcmp(attempt_host(a).text, attempt_host(b).text) == 0;
}

/* The verdict for one host, or a fault. Sets `*by_path` if the host alone did not settle it. */
static struct verdict judge_host(struct hearing *hearing, const struct attempt *host, bool *by_path)
{
    struct verdict verdict = policy_judge(&rules, host);

    *by_path = policy_judge_unread(&rules, host).kind != verdict.kind;
    if (!*by_path)
        return verdict;
    /* What goes through a tunnel is judged there. To a host with rules it is no request. */
    if (hearing->is_connect)
        return host == hearing->hosts ? (struct verdict){VERDICT_FAULT, FAULT_TUNNEL} : verdict;

    enum fault fault = hearing->line.path ? NO_FAULT : read_line(hearing);

    return fault == NO_FAULT ? policy_judge_request(&rules, host, &hearing->line)
                             : (struct verdict){VERDICT_FAULT, fault};
}

void judge_request(const struct origin *origin, struct head *request, struct judgement *out)
{
    struct hearing hearing = {origin, .request = request};
    enum fault fault = head_failed(request) ? FAULT_LARGE_HEAD : NO_FAULT;

    hearing.is_connect = strcmp(head_get(request, ":method") ?: "", "CONNECT") == 0;
    fault = fault == NO_FAULT ? find_hosts(&hearing) : fault;
    if (fault == NO_FAULT && origin->secrets && overrides_host(request))
        fault = FAULT_OVERRIDE;
    *out = (struct judgement){.is_watched = origin->verified[0]};
    if (fault != NO_FAULT) {
        out->verdict = (struct verdict){VERDICT_FAULT, fault};
        return describe(&hearing, &origin->attempt, true, &out->subject);
    }

    for (size_t i = hearing.host_count; i--;) {
        const struct attempt *host = &hearing.hosts[i];
        bool by_path, is_first = out->verdict.kind == VERDICT_ALLOWED;
        struct verdict verdict = judge_host(&hearing, host, &by_path);
        bool wants_rule = verdict.kind == VERDICT_NO_RULE;

        out->is_watched |= by_path;
        if (verdict.kind == VERDICT_ALLOWED)
            continue;
        out->may_ask =
            wants_rule && (is_first || (out->may_ask && same_subject(host, &out->subject)));
        if (is_first || !wants_rule) {
            out->verdict = verdict;
            describe(&hearing, host, by_path, &out->subject);
        }
    }
    if (out->verdict.kind == VERDICT_ALLOWED)
        describe(&hearing, &hearing.hosts[hearing.host_count - 1], true, &out->subject);
}
