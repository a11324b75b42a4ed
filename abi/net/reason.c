#include "abi/net/reason.h"

#include <stdio.h>

#include "abi/net/fault.h"
#include "abi/net/proxy.h"

/* An HTTP rule is typed in quotes. Its path may be a guest's, and the user may paste it. */
static void name_rule(char *out, const char *option, const char *rule, const char *effect)
{
    const char *quote = strchr(rule, ' ') ? "'" : "";

    out += sprintf(out, "%s %s", option, quote);
    for (size_t i = 0; rule[i] && i < RULE_TEXT_BYTES; i++)
        out = stpcpy(out, rule[i] == '\'' ? "'\\''" : (char[]){rule[i], '\0'});
    sprintf(out, "%s %s", quote, effect);
}

/* NULL if a rule has a part in it. */
static const char *fixed_reason(const struct attempt *attempt, struct verdict verdict,
                                char buffer[RULE_TEXT_BYTES])
{
    if (verdict.kind == VERDICT_FAULT)
        return faults[verdict.rule].reason;
    if (verdict.kind == VERDICT_PROXY)
        return proxy_describe(verdict.rule, buffer, RULE_TEXT_BYTES);
    if (verdict.kind == VERDICT_TOO_OFTEN)
        return "too many in one minute; a higher --connect-rate would allow it";
    if (verdict.kind == VERDICT_NO_RULE && !attempt->claim[0] && attempt->resolved &&
        ip_is_any(attempt->to.ip))
        return "its address is the unspecified one";
    return NULL;
}

struct reason verdict_reason(const struct attempt *attempt, struct verdict verdict,
                             const char *denial)
{
    struct reason out = {0};
    char buffer[RULE_TEXT_BYTES], *at = out.text;
    const char *fixed = fixed_reason(attempt, verdict, buffer);
    struct attempt subject = *attempt;

    if (fixed) {
        strcpy(out.text, fixed);
        return out;
    }
    if (attempt->claim[0])
        at += sprintf(at, "it asks the server for %s; ", attempt->claim);
    if (verdict.kind == VERDICT_DENIED) {
        name_rule(at, "--deny", denial, "forbids it");
        return out;
    }
    if (verdict.kind == VERDICT_NO_ADDRESS_RULE) {
        subject.name[0] = subject.claim[0] = '\0';
        at = stpcpy(at, attempt->kind == ATTEMPT_UDP
                            ? "UDP needs a rule for the address; "
                            : "the name leads to an address that is not public; ");
    }
    out.remedy = attempt_rule(&subject);
    name_rule(at, "--allow", out.remedy.text, "would allow it");
    return out;
}
