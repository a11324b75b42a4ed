#include "warden/net/reports.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>

#include "abi/net/proxy.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "warden/limits/report.h"
#include "warden/net/net.h"
#include "warden/oversight/audit.h"
#include "warden/oversight/learn.h"
#include "warden/services/plan.h"

#define NOTICES_MAX   50
#define QUESTIONS_MAX 16384

struct phrase {
    char text[2 * HOST_NAME_BYTES + 128];
};

static const struct {
    const char *in_report, *in_notice;
} kinds[] = {
    [ATTEMPT_LOOKUP] = {"lookup", "a look-up of"},
    [ATTEMPT_TCP] = {"connect", "a connection to"},
    [ATTEMPT_UDP] = {"udp", "UDP to"},
};

/* A host and perhaps a port, as a rule spells them. */
static struct phrase as_rule(const char *host, uint16_t port)
{
    struct phrase out;

    if (!port)
        snprintf(out.text, sizeof out.text, "%s", host);
    else if (strchr(host, ':') && host[0] != '[')
        snprintf(out.text, sizeof out.text, "[%s]:%u", host, port);
    else
        snprintf(out.text, sizeof out.text, "%s:%u", host, port);
    return out;
}

static struct phrase address_of(struct in6_addr ip, uint16_t port)
{
    char text[INET6_ADDRSTRLEN];

    if (ip_is_v4(ip))
        inet_ntop(AF_INET, &ip.s6_addr32[3], text, sizeof text);
    else
        inet_ntop(AF_INET6, &ip, text, sizeof text);
    return as_rule(text, port);
}

static struct phrase destination_of(const struct attempt *attempt)
{
    return attempt->name[0] ? as_rule(attempt->name, attempt->to.port)
                            : address_of(attempt->to.ip, attempt->to.port);
}

/* What the verdict was about. */
static struct phrase subject_of(const struct attempt *attempt)
{
    return attempt->claim[0] ? as_rule(attempt->claim, attempt->to.port) : destination_of(attempt);
}

/* For the audit log and the approver. */
static json_t *describe(const struct attempt *attempt, bool with_kind)
{
    struct phrase address = address_of(attempt->to.ip, 0);

    return json_pack(
        "{ss* ss so* ss* ss* so*}", "kind", with_kind ? kinds[attempt->kind].in_report : NULL,
        "host", attempt->name[0] ? attempt->name : address.text, "port",
        attempt->to.port ? json_integer(attempt->to.port) : NULL, "address",
        attempt->resolved ? address.text : NULL, "server_name",
        attempt->claim[0] ? attempt->claim : NULL, "proxy", attempt->proxied ? json_true() : NULL);
}

/* Programs retry, so each line is shown once. */
static void tell_user(const char *kind, const char *destination, const char *reason)
{
    static json_t *shown; /* a set */
    AUTO_BYTES char *line = word_printf("refused %s %s: %s", kind, destination, reason);

    shown = shown ?: json_object();
    if (json_object_size(shown) == NOTICES_MAX || json_object_get(shown, line))
        return;
    json_object_set_new_nocheck(shown, line, json_true());
    notice("%s", line);
    if (json_object_size(shown) == NOTICES_MAX)
        notice("further network refusals are not shown; --report lists them");
}

static int refuse_because(const struct attempt *attempt, const char *reason)
{
    audit_refusal(describe(attempt, true), reason);
    report_denied("%s %s", kinds[attempt->kind].in_report, subject_of(attempt).text);
    tell_user(kinds[attempt->kind].in_notice, destination_of(attempt).text, reason);
    return options_open_network(options) ? -EACCES : -ENETUNREACH;
}

int net_refuse(const struct attempt *attempt, struct verdict verdict)
{
    char reason[4 * sizeof(struct phrase)];
    int len = 0;

    if (verdict.kind == VERDICT_UNREADABLE)
        return refuse_because(attempt, "the server name in its TLS or HTTP request cannot be read");
    if (verdict.kind == VERDICT_PROXY)
        return refuse_because(attempt, proxy_describe(verdict.rule, reason, sizeof reason));
    if (verdict.kind == VERDICT_TOO_OFTEN) {
        audit_write("limit", json_pack("{ss}", "limit", "connect-rate"));
        return refuse_because(attempt,
                              "too many in one minute; a higher --connect-rate would allow it");
    }

    struct phrase rule = verdict.kind == VERDICT_NO_ADDRESS_RULE
                             ? address_of(attempt->to.ip, attempt->to.port)
                             : subject_of(attempt);

    if (attempt->claim[0])
        len = sprintf(reason, "it asks the server for %s; ", attempt->claim);
    if (verdict.kind == VERDICT_DENIED) {
        snprintf(reason + len, sizeof reason - len, "--deny %s forbids it",
                 options->deny.items[verdict.rule]);
        return refuse_because(attempt, reason);
    }
    if (verdict.kind == VERDICT_NO_ADDRESS_RULE)
        len = sprintf(reason, "%s; ",
                      attempt->kind == ATTEMPT_UDP
                          ? "UDP needs a rule for the address"
                          : "the name leads to an address that is not public");
    else if (!attempt->claim[0] && attempt->resolved && ip_is_any(attempt->to.ip))
        return refuse_because(attempt, "its address is the unspecified one");
    learn_suggest("allow", rule.text);
    sprintf(reason + len, "--allow %s would allow it", rule.text);
    return refuse_because(attempt, reason);
}

/* A question's detail is its report. */
static void answered(struct question *question, const char *refusal)
{
    const struct net_report *report = question->detail;
    int error = refusal ? refuse_because(&report->attempt, refusal) : 0;

    worker_submit(&net_worker, (struct job){ORDER_ANSWER, .status = error, .fd = -1,
                                            .payload = report, .len = sizeof *report});
}

struct topic net_topic = {"connect to", .answered = answered};

static int ask(const struct net_report *report)
{
    const struct attempt *attempt = &report->attempt;
    bool local =
        attempt->resolved ? !ip_is_public(attempt->to.ip) : strcmp(attempt->name, HOST_ALIAS) == 0;

    /* An answer waits as a job until the helper takes it. */
    if (net_topic.count + net_worker.jobs >= QUESTIONS_MAX)
        return -ENOBUFS;
    learn_suggest("allow", destination_of(attempt).text);
    approval_ask(
        &(struct question){&net_topic, report->connection,
                           .subject = word_printf("%s%s", destination_of(attempt).text,
                                                  local ? " (not on the public internet)" : ""),
                           .request = describe(attempt, true),
                           .detail = memcpy(word_alloc(sizeof *report), report, sizeof *report)});
    return 0;
}

/* The only files that the helper can read: libc's resolver needs them. */
static int open_for_resolver(const char *path, size_t len)
{
    static const char *const paths[] = {"/etc/gai.conf", "/etc/host.conf", "/etc/hosts",
                                        "/etc/resolv.conf"};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        if (len == strlen(paths[i]) + 1 && memcmp(path, paths[i], len) == 0)
            return open_formatted(O_RDONLY | O_NONBLOCK, "%s", paths[i]);
    return -EACCES;
}

static bool is_host_or_empty(const char text[HOST_NAME_BYTES])
{
    size_t len = strnlen(text, HOST_NAME_BYTES);
    char name[HOST_NAME_BYTES];
    struct in6_addr ip;

    return !len || name_normalise(text, len, name) || ip_parse(text, len, &ip);
}

static bool is_well_formed(const struct net_report *report)
{
    return report->attempt.kind < ARRAY_SIZE(kinds) && is_host_or_empty(report->attempt.name) &&
           is_host_or_empty(report->attempt.claim) &&
           (report->verdict.kind != VERDICT_DENIED || report->verdict.rule < options->deny.count);
}

int net_serve_call(uint32_t call, const void *payload, size_t len)
{
    const struct net_report *report = payload;

    if (call == CALL_OPEN)
        return open_for_resolver(payload, len);
    if (len != sizeof *report || !is_well_formed(report))
        return -EPROTO;
    switch (call) {
    case CALL_RECORD:
        audit_write(kinds[report->attempt.kind].in_report, describe(&report->attempt, false));
        return audit_has_failed() ? -EACCES : 0;
    case CALL_REFUSE:
        return net_refuse(&report->attempt, report->verdict);
    case CALL_ASK:
        return options->ask_net ? ask(report) : -EPROTO;
    case CALL_WITHDRAW:
        approval_withdraw(&net_topic, report->connection);
        return 0;
    default:
        return -EPROTO;
    }
}
