#include "helpers/net/policy.h"

/* A name or an address, and a port. Port 0 is for a look-up, which has none. */
struct target {
    const char *name;
    const struct in6_addr *ip;
    uint16_t port;
};

static bool matches_host(const struct rule *rule, struct target target)
{
    return target.name ? rule_matches_name(rule, target.name) : rule_matches_ip(rule, *target.ip);
}

static bool has_port(const struct rule *rule, uint16_t port)
{
    return rule->ports.first <= port && port <= rule->ports.last;
}

/* Stands for all that might be said where nobody reads it. */
static const struct request_line unread;

static bool denies_request(const struct policy *policy, const struct rule *rule)
{
    return !rule->methods[0] || policy->request == &unread ||
           (policy->request && rule_denies_request(rule, policy->request));
}

static bool allows_request(const struct policy *policy, const struct rule *rule)
{
    return !rule->methods[0] || !policy->request ||
           (policy->request != &unread && rule_allows_request(rule, policy->request));
}

/* Only a rule without a port denies a look-up. */
static const struct rule *denial(const struct policy *policy, struct target target)
{
    for (size_t i = 0; i < policy->deny_count; i++)
        if (matches_host(&policy->deny[i], target) && has_port(&policy->deny[i], target.port) &&
            denies_request(policy, &policy->deny[i]))
            return &policy->deny[i];
    return NULL;
}

static bool is_destination(const struct attempt *attempt, struct target target)
{
    if (target.port != attempt->to.port)
        return false;
    return target.name ? strcmp(target.name, attempt->name) == 0
                       : !attempt->name[0] && ip_equal(*target.ip, attempt->to.ip);
}

/* A rule with any port allows a look-up. */
static bool allowed(const struct policy *policy, struct target target)
{
    for (size_t i = 0; i < policy->allow_count; i++)
        if (matches_host(&policy->allow[i], target) &&
            (!target.port || has_port(&policy->allow[i], target.port)) &&
            allows_request(policy, &policy->allow[i]))
            return true;
    return policy->approved && is_destination(policy->approved, target);
}

static struct verdict judge_target(const struct policy *policy, struct target target)
{
    const struct rule *rule = denial(policy, target);
    if (rule)
        return (struct verdict){VERDICT_DENIED, rule - policy->deny};
    return (struct verdict){.kind = allowed(policy, target) ? VERDICT_ALLOWED : VERDICT_NO_RULE};
}

static bool is_alias(const char *name)
{
    return strcmp(name, HOST_ALIAS) == 0;
}

/* A rule for the host's loopback address opens the alias too, which is the only way there. */
static struct verdict judge_name(const struct policy *policy, const char *name, uint16_t port)
{
    const struct in6_addr v4 = ip_from_v4(INADDR_LOOPBACK);
    struct verdict verdict = judge_target(policy, (struct target){.name = name, .port = port});

    if (verdict.kind == VERDICT_NO_RULE && is_alias(name) &&
        (allowed(policy, (struct target){.ip = &v4, .port = port}) ||
         allowed(policy, (struct target){.ip = &in6addr_loopback, .port = port})))
        verdict.kind = VERDICT_ALLOWED;
    return verdict;
}

static bool pinned(const struct policy *policy, const struct attempt *attempt)
{
    for (size_t i = 0; i < policy->pin_count; i++)
        if (strcmp(policy->pins[i].name, attempt->name) == 0 &&
            ip_equal(policy->pins[i].ip, attempt->to.ip))
            return true;
    return false;
}

/* UDP has no server name to check, so a rule for a name does not cover it, except the host's. */
static bool name_covers_address(const struct policy *policy, const struct attempt *attempt)
{
    if (!allowed(policy, (struct target){.name = attempt->name, .port = attempt->to.port}))
        return false;
    if (attempt->kind == ATTEMPT_UDP)
        return is_alias(attempt->name) && pinned(policy, attempt);
    return ip_is_public(attempt->to.ip) || pinned(policy, attempt);
}

static struct verdict judge_address(const struct policy *policy, const struct attempt *attempt)
{
    /* The host takes the unspecified address for its own, whatever the rules say of that. */
    if (ip_is_any(attempt->to.ip))
        return (struct verdict){.kind = VERDICT_NO_RULE};

    struct verdict verdict =
        judge_target(policy, (struct target){.ip = &attempt->to.ip, .port = attempt->to.port});
    if (verdict.kind == VERDICT_NO_RULE && attempt->name[0])
        verdict.kind =
            name_covers_address(policy, attempt) ? VERDICT_ALLOWED : VERDICT_NO_ADDRESS_RULE;
    return verdict;
}

/* Where the address is allowed outright, only a deny rule can refuse what is said to it. */
static struct verdict judge_claim(const struct policy *policy, const struct attempt *attempt)
{
    struct in6_addr ip;
    struct verdict verdict =
        ip_parse(attempt->claim, strlen(attempt->claim), &ip)
            ? judge_target(policy, (struct target){.ip = &ip, .port = attempt->to.port})
            : judge_name(policy, attempt->claim, attempt->to.port);

    if (verdict.kind == VERDICT_NO_RULE && !attempt->name[0])
        verdict.kind = VERDICT_ALLOWED;
    return verdict;
}

struct verdict policy_judge_request(const struct policy *given, const struct attempt *attempt,
                                    const struct request_line *request)
{
    struct policy policy = *given;

    policy.request = request;
    policy.approved = attempt->approved ? attempt : NULL;
    if (attempt->claim[0])
        return judge_claim(&policy, attempt);
    if (!attempt->name[0])
        return judge_address(&policy, attempt);

    struct verdict verdict = judge_name(&policy, attempt->name, attempt->to.port);
    if (verdict.kind == VERDICT_ALLOWED && attempt->resolved)
        return judge_address(&policy, attempt);
    return verdict;
}

struct verdict policy_judge(const struct policy *given, const struct attempt *attempt)
{
    return policy_judge_request(given, attempt, attempt->kind == ATTEMPT_UDP ? &unread : NULL);
}

struct verdict policy_judge_unread(const struct policy *policy, const struct attempt *attempt)
{
    return policy_judge_request(policy, attempt, &unread);
}

bool policy_allows_unread(const struct policy *policy, const struct attempt *attempt)
{
    return policy_judge_unread(policy, attempt).kind == VERDICT_ALLOWED;
}

uint64_t policy_secrets(const struct policy *policy, const char *host, uint16_t port)
{
    struct in6_addr ip;
    struct target target = {.name = ip_parse(host, strlen(host), &ip) ? NULL : host, .ip = &ip};
    uint64_t found = 0;

    for (size_t i = 0; i < policy->secret_count; i++)
        if (matches_host(&policy->secret_hosts[i], target) &&
            has_port(&policy->secret_hosts[i], port))
            found |= (uint64_t)1 << i;
    return found;
}

/* A denial on any port counts, since the server may be a proxy. */
bool policy_checks_claims(const struct policy *policy, const struct attempt *attempt)
{
    return attempt->name[0] || policy->deny_count || policy->secret_count ||
           !policy_allows_unread(policy, attempt);
}
