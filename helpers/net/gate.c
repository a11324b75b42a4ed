#include "helpers/net/gate.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

#include "base/host/message.h"
#include "warden/limits/report.h"
#include "warden/oversight/audit.h"

#define NOTICES_MAX    50
#define WINDOW_SECONDS 61 /* a whole minute, wherever in its second a connection fell */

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

static struct policy policy;
static bool publishing, asking;
static uint64_t connect_rate;

static int parse_rules(const char *option, struct words words, struct rule **rules, size_t *count)
{
    if (words.count && !(*rules = calloc(words.count, sizeof **rules)))
        return complain_errno(-ENOMEM, "%s", option);
    for (; *count < words.count; ++*count) {
        const char *problem = rule_parse(words.items[*count], &(*rules)[*count]);
        if (problem)
            return complain(-EINVAL, "%s '%s': %s", option, words.items[*count], problem);
    }
    return 0;
}

static bool parse_pin(const char *text, struct pin *out)
{
    size_t name_len = strcspn(text, ":=");
    if (!text[name_len] || !name_normalise(text, name_len, out->name))
        return false;

    const char *address = text + name_len + 1;
    out->ip = ip_from_v4(INADDR_LOOPBACK);
    return strcmp(address, "host-gateway") == 0 || ip_parse(address, strlen(address), &out->ip);
}

static int parse_pins(struct words words)
{
    policy.pins = calloc(words.count + 2, sizeof *policy.pins);
    if (!policy.pins)
        return complain_errno(-ENOMEM, "--add-host");
    for (size_t i = 0; i < words.count; i++)
        if (!parse_pin(words.items[i], &policy.pins[policy.pin_count++]))
            return complain(-EINVAL,
                            "--add-host '%s': expected NAME:ADDRESS, as in db.test:10.0.0.5",
                            words.items[i]);
    policy.pins[policy.pin_count++] = (struct pin){HOST_ALIAS, ip_from_v4(INADDR_LOOPBACK)};
    policy.pins[policy.pin_count++] = (struct pin){HOST_ALIAS, in6addr_loopback};
    return 0;
}

int gate_configure(const struct options *options)
{
    if (options->network && strcmp(options->network, "none") != 0)
        return complain(-EINVAL,
                        "--network '%s': the only choice is none; --allow opens the network",
                        options->network);
    if (options->network && (options->allow.count || options->publish.count || options->ask_net))
        return complain(-EINVAL, "--network none cannot be combined with --allow, -p or --ask-net");

    publishing = options->publish.count;
    asking = options->ask_net;
    connect_rate = options->connect_rate;
    int error = parse_rules("--allow", options->allow, &policy.allow, &policy.allow_count);
    error = error ?: parse_rules("--deny", options->deny, &policy.deny, &policy.deny_count);
    return error ?: parse_pins(options->add_hosts);
}

const struct policy *gate_policy(void)
{
    return &policy;
}

bool gate_is_open(void)
{
    return policy.allow_count || publishing || asking;
}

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

static struct phrase address_of(const struct attempt *attempt)
{
    const struct in6_addr *ip = &attempt->to.ip;
    char text[INET6_ADDRSTRLEN];

    if (ip_is_v4(*ip))
        inet_ntop(AF_INET, &ip->s6_addr32[3], text, sizeof text);
    else
        inet_ntop(AF_INET6, ip, text, sizeof text);
    return as_rule(text, attempt->to.port);
}

static struct phrase destination_of(const struct attempt *attempt)
{
    return attempt->name[0] ? as_rule(attempt->name, attempt->to.port) : address_of(attempt);
}

/* What the verdict was about. */
static struct phrase subject_of(const struct attempt *attempt)
{
    return attempt->claim ? as_rule(attempt->claim, attempt->to.port) : destination_of(attempt);
}

/* For the audit log and the approver. */
static json_t *describe(const struct attempt *attempt, bool with_kind)
{
    struct attempt bare = {.to.ip = attempt->to.ip};
    struct phrase address = address_of(&bare);

    return json_pack("{ss* ss so* ss* ss*}", "kind",
                     with_kind ? kinds[attempt->kind].in_report : NULL, "host",
                     attempt->name[0] ? attempt->name : address.text, "port",
                     attempt->to.port ? json_integer(attempt->to.port) : NULL, "address",
                     attempt->resolved ? address.text : NULL, "server_name", attempt->claim);
}

int gate_record(const struct attempt *attempt)
{
    if (audit_is_on())
        audit_write(kinds[attempt->kind].in_report, describe(attempt, false));
    return audit_has_failed() ? -EACCES : 0;
}

/* Programs retry, so each line is shown once. */
static void tell_user(const char *kind, const char *destination, const char *reason)
{
    static char *shown[NOTICES_MAX];
    static size_t count;
    char *line;

    if (count == NOTICES_MAX || asprintf(&line, "refused %s %s: %s", kind, destination, reason) < 0)
        return;
    for (size_t i = 0; i < count; i++)
        if (strcmp(shown[i], line) == 0) {
            free(line);
            return;
        }
    shown[count++] = line;
    notice("%s", line);
    if (count == NOTICES_MAX)
        notice("further network refusals are not shown; --report lists them");
}

int gate_refuse(const struct attempt *attempt, const char *reason)
{
    if (audit_is_on()) {
        json_t *fields = describe(attempt, true);
        json_object_set_new(fields, "reason", json_from_text(reason));
        audit_write("refusal", fields);
    }
    report_denied("%s %s", kinds[attempt->kind].in_report, subject_of(attempt).text);
    tell_user(kinds[attempt->kind].in_notice, destination_of(attempt).text, reason);
    return gate_is_open() ? -EACCES : -ENETUNREACH;
}

int gate_check(const struct attempt *attempt)
{
    struct verdict verdict = policy_judge(&policy, attempt);
    char reason[4 * sizeof(struct phrase)];
    int len = 0;

    if (verdict.kind == VERDICT_ALLOWED)
        return 0;
    if (attempt->claim)
        len = sprintf(reason, "it asks the server for %s; ", attempt->claim);
    if (verdict.kind == VERDICT_DENIED)
        snprintf(reason + len, sizeof reason - len, "--deny %s forbids it", verdict.rule->text);
    else if (verdict.kind == VERDICT_NO_ADDRESS_RULE)
        sprintf(reason, "%s; --allow %s would allow it",
                attempt->kind == ATTEMPT_UDP ? "UDP needs a rule for the address"
                                             : "the name leads to an address that is not public",
                address_of(attempt).text);
    else if (!attempt->claim && attempt->resolved && ip_is_any(attempt->to.ip))
        strcpy(reason, "its address is the unspecified one");
    else
        sprintf(reason + len, "--allow %s would allow it", subject_of(attempt).text);
    return gate_refuse(attempt, reason);
}

static bool within_connect_rate(void)
{
    static struct {
        nanos second;
        uint64_t count;
    } window[WINDOW_SECONDS];
    nanos now = time_now() / SECOND;
    uint64_t total = 0;

    for (size_t i = 0; i < WINDOW_SECONDS; i++) {
        if (now - window[i].second >= WINDOW_SECONDS)
            window[i].count = 0;
        total += window[i].count;
    }
    if (total >= connect_rate)
        return false;
    window[now % WINDOW_SECONDS].second = now;
    window[now % WINDOW_SECONDS].count++;
    return true;
}

int gate_admit(const struct attempt *attempt)
{
    int error = gate_must_ask(attempt) ? 0 : gate_check(attempt);
    if (error || attempt->kind == ATTEMPT_LOOKUP)
        return error ?: gate_record(attempt);
    if (!connect_rate || within_connect_rate())
        return 0;
    audit_write("limit", json_pack("{ss}", "limit", "connect-rate"));
    return gate_refuse(attempt, "too many in one minute; a higher --connect-rate would allow it");
}

/* A look-up tells the host nothing, so it passes, and the question comes with the connection. */
bool gate_must_ask(const struct attempt *attempt)
{
    return asking && attempt->kind != ATTEMPT_UDP &&
           !(attempt->resolved && ip_is_any(attempt->to.ip)) &&
           policy_judge(&policy, attempt).kind == VERDICT_NO_RULE;
}

void gate_ask(struct question *question, const struct attempt *attempt)
{
    bool local =
        attempt->resolved ? !ip_is_public(attempt->to.ip) : strcmp(attempt->name, HOST_ALIAS) == 0;

    question->verb = "connect to";
    question->subject = word_printf("%s%s", destination_of(attempt).text,
                                    local ? " (not on the public internet)" : "");
    question->request = describe(attempt, true);
    approval_ask(question);
}

void gate_forget(struct question *question)
{
    approval_withdraw(question);
    free((char *)TAKE(question->subject));
    json_decref(TAKE(question->request));
}
