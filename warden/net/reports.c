#include "warden/net/reports.h"

#include <errno.h>
#include <fcntl.h>

#include "abi/net/fault.h"
#include "abi/net/reason.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "warden/limits/report.h"
#include "warden/net/net.h"
#include "warden/oversight/audit.h"
#include "warden/oversight/learn.h"
#include "warden/services/plan.h"

#define NOTICES_MAX   50
#define QUESTIONS_MAX 16384

static const struct {
    const char *in_report, *in_notice;
} kinds[] = {
    [ATTEMPT_LOOKUP] = {"lookup", "a look-up of"},
    [ATTEMPT_TCP] = {"connect", "a connection to"},
    [ATTEMPT_UDP] = {"udp", "UDP to"},
    [ATTEMPT_HTTP] = {"request", "a request for"},
};

static struct rule_text destination_of(struct attempt attempt)
{
    attempt.claim[0] = '\0';
    return attempt_rule(&attempt);
}

/* For the audit log and the approver. */
static json_t *describe(const struct attempt *attempt, bool with_kind)
{
    struct host_text address = attempt_host(&(struct attempt){.to = attempt->to});
    json_t *secrets = attempt->secrets ? json_array() : NULL;

    for (size_t i = 0; i < options->secrets.count; i++)
        if (attempt->secrets >> i & 1)
            json_array_append_new(secrets, json_from_text(options->secrets.items[i]));
    return json_pack("{ss* ss so* ss* ss* ss* ss* so* so*}", "kind",
                     with_kind ? kinds[attempt->kind].in_report : NULL, "host",
                     attempt->name[0] ? attempt->name : address.text, "port",
                     attempt->to.port ? json_integer(attempt->to.port) : NULL, "address",
                     attempt->resolved ? address.text : NULL, "server_name",
                     attempt->claim[0] ? attempt->claim : NULL, "method",
                     attempt->method[0] ? attempt->method : NULL, "path",
                     attempt->path[0] ? attempt->path : NULL, "secrets", secrets, "proxy",
                     attempt->proxied ? json_true() : NULL);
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
    report_denied("%s %s", kinds[attempt->kind].in_report, attempt_rule(attempt).text);
    tell_user(kinds[attempt->kind].in_notice, destination_of(*attempt).text, reason);
    return options_open_network(options) ? -EACCES : -ENETUNREACH;
}

int net_refuse(const struct attempt *attempt, struct verdict verdict)
{
    const char *denial = verdict.kind == VERDICT_DENIED ? options->deny.items[verdict.rule] : NULL;
    struct reason reason = verdict_reason(attempt, verdict, denial);

    if (verdict.kind == VERDICT_TOO_OFTEN)
        audit_write("limit", json_pack("{ss}", "limit", "connect-rate"));
    if (reason.remedy.text[0])
        learn_suggest("allow", reason.remedy.text);
    return refuse_because(attempt, reason.text);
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
struct topic http_topic = {"send a request for", .answered = answered};

static struct topic *topic_of(const struct net_report *report)
{
    return report->attempt.kind == ATTEMPT_HTTP ? &http_topic : &net_topic;
}

static int ask(const struct net_report *report)
{
    const struct attempt *attempt = &report->attempt;
    bool local =
        attempt->resolved ? !ip_is_public(attempt->to.ip) : strcmp(attempt->name, HOST_ALIAS) == 0;

    /* An answer waits as a job until the helper takes it. */
    if (topic_of(report)->count + net_worker.jobs >= QUESTIONS_MAX)
        return -ENOBUFS;
    learn_suggest("allow", destination_of(*attempt).text);
    approval_ask(
        &(struct question){topic_of(report), report->connection,
                           .subject = word_printf("%s%s", destination_of(*attempt).text,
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
           is_host_or_empty(report->attempt.claim) && attempt_request_is_text(&report->attempt) &&
           (report->verdict.kind != VERDICT_FAULT || report->verdict.rule < FAULT_COUNT) &&
           (report->verdict.kind != VERDICT_DENIED || report->verdict.rule < options->deny.count);
}

int net_serve_call(uint32_t call, const void *payload, size_t len)
{
    const struct net_report *report = payload;

    if (call == CALL_OPEN)
        return open_for_resolver(payload, len);
    if (call == CALL_HTTP)
        return http_release_channel();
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
        approval_withdraw(topic_of(report), report->connection);
        return 0;
    default:
        return -EPROTO;
    }
}
