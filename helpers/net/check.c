#include "helpers/net/check.h"

#include <unistd.h>

#include "base/host/words.h"
#include "base/timer.h"
#include "helpers/net/warden.h"

#define WINDOW_SECONDS 61 /* a whole minute, wherever in its second a connection fell */

struct policy rules;
struct net_settings net_settings;

int check_setup(int fd)
{
    size_t size = lseek(fd, 0, SEEK_END);
    char *setup = word_alloc(size);

    if (lseek(fd, 0, SEEK_SET) || read(fd, setup, size) != (ssize_t)size)
        _exit(1);
    memcpy(&net_settings, setup, sizeof net_settings);
    rules.allow = (void *)(setup + sizeof net_settings);
    rules.deny = rules.allow + (rules.allow_count = net_settings.allow_count);
    rules.secret_hosts = rules.deny + (rules.deny_count = net_settings.deny_count);
    rules.pins = (void *)(rules.secret_hosts + (rules.secret_count = net_settings.secret_count));
    rules.pin_count = net_settings.pin_count;
    return close(fd);
}

int check_record(const struct attempt *attempt)
{
    struct net_report report = {.attempt = *attempt};
    return net_settings.audited ? warden_call(CALL_RECORD, &report, sizeof report) : 0;
}

int check_refuse(const struct attempt *attempt, struct verdict verdict)
{
    struct net_report report = {.attempt = *attempt, .verdict = verdict};
    return warden_call(CALL_REFUSE, &report, sizeof report);
}

int check_fault(const struct attempt *attempt, enum fault fault)
{
    return check_refuse(attempt, (struct verdict){VERDICT_FAULT, fault});
}

int check_rules(const struct attempt *attempt)
{
    struct verdict verdict = policy_judge(&rules, attempt);
    return verdict.kind == VERDICT_ALLOWED ? 0 : check_refuse(attempt, verdict);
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
    if (total >= net_settings.connect_rate)
        return false;
    window[now % WINDOW_SECONDS].second = now;
    window[now % WINDOW_SECONDS].count++;
    return true;
}

int check_admit(const struct attempt *attempt)
{
    int error = check_must_ask(attempt) ? 0 : check_rules(attempt);
    if (error || attempt->kind == ATTEMPT_LOOKUP)
        return error ?: check_record(attempt);
    return check_rate(attempt);
}

int check_rate(const struct attempt *attempt)
{
    if (!net_settings.connect_rate || within_connect_rate())
        return 0;
    return check_refuse(attempt, (struct verdict){.kind = VERDICT_TOO_OFTEN});
}

/* A look-up tells the host nothing, so it passes, and the question comes with the connection. */
bool check_must_ask(const struct attempt *attempt)
{
    return net_settings.asking && attempt->kind != ATTEMPT_UDP &&
           !(attempt->resolved && ip_is_any(attempt->to.ip)) &&
           policy_judge(&rules, attempt).kind == VERDICT_NO_RULE;
}

static bool leads_to_secret(const struct attempt *attempt)
{
    return policy_secrets(&rules, attempt_host(attempt).text, attempt->to.port);
}

int check_opening(const struct attempt *attempt, const void *bytes, size_t len, bool last,
                  struct claims *claims)
{
    enum opening_kind kind = opening_parse(bytes, len, last, claims);
    bool has_rules = !policy_allows_unread(&rules, attempt);
    struct attempt claimed = *attempt;

    if (kind == OPENING_MALFORMED)
        return check_fault(attempt, FAULT_UNREADABLE);
    if (kind != OPENING_COMPLETE)
        return kind == OPENING_INCOMPLETE || has_rules ? COURSE_HOLD : COURSE_PROBE;
    if (claims->protocol == SPEAKS_OTHER)
        return has_rules && len ? check_fault(attempt, FAULT_NOT_HTTP) : COURSE_PASS;
    if (claims->protocol == SPEAKS_TO_PROXY)
        return COURSE_READ;

    int error = 0;

    if (claims->count) {
        strcpy(claimed.claim, claims->names[0]);
        error = check_rules(&claimed);
    }
    has_rules |= !policy_allows_unread(&rules, &claimed);
    if (error || has_rules)
        return error ?: COURSE_READ;
    if (claims->protocol == SPEAKS_TLS)
        return leads_to_secret(&claimed) ? COURSE_READ : COURSE_PASS;
    /* No other request can follow one that ends within its headers. */
    return last && opening_parse(bytes, len, false, claims) != kind ? COURSE_PASS : COURSE_READ;
}
