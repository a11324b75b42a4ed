#include "helpers/net/check.h"

#include "base/timer.h"
#include "helpers/net/warden.h"

#define WINDOW_SECONDS 61 /* a whole minute, wherever in its second a connection fell */

struct policy rules;
struct net_settings net_settings;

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
