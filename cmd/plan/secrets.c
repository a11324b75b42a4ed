/*
 * --secret. Each value goes from the caller's environment to cordon-http, and is written over
 * there, so that no process which the warden starts can have it.
 */
#include <errno.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "abi/helpers/http.h"
#include "base/fields.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "cmd/plan/plan.h"
#include "cmd/plan/process/environment.h"
#include "warden/net/net.h"

#define BLANKS          " \t\r\n"
#define PRIVATE_LEN_MIN 16 /* of a placeholder, and of what is left of a value after its prefix */
#define MARK            "cordon"

struct secret {
    const char *name;
    char *value, *placeholder;
    size_t prefix_len;
};

/* Clients check these, or choose by them how to send a key. They say only whose key it is. */
static const char *const known_prefixes[] = {"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-admin01-",
                                             "sk-ant-",       "sk-proj-",      "sk-svcacct-",
                                             "sk-admin-",     "sk-or-v1-",     "sk-",
                                             "sk_live_",      "sk_test_",      "rk_live_",
                                             "rk_test_",      "github_pat_",   "ghp_",
                                             "gho_",          "ghu_",          "ghs_",
                                             "ghr_",          "glpat-",        "npm_",
                                             "pypi-",         "hf_",           "AIza",
                                             "ya29.",         "xoxb-",         "xoxp-",
                                             "xapp-",         "gsk_",          "xai-",
                                             "pplx-",         "dckr_pat_",     "lin_api_",
                                             "Bearer "};

static size_t prefix_length(const char *value)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_prefixes); i++) {
        size_t len = strlen(known_prefixes[i]);

        if (strncmp(value, known_prefixes[i], len) == 0 && strlen(value) >= len + PRIVATE_LEN_MIN)
            return len;
    }
    return 0;
}

/* It depends on the name alone, so one that a program has stored still works in the next run. */
static char *make_placeholder(const struct secret *secret)
{
    size_t len = MAX(strlen(secret->value), PRIVATE_LEN_MIN);
    bool is_hex = !secret->value[strspn(secret->value, "0123456789abcdefABCDEF")];
    char *text = word_alloc(len + 2 * SHA256_DIGEST_SIZE);
    char *at = stpcpy(mempcpy(text, secret->value, secret->prefix_len), is_hex ? "" : MARK);
    uint8_t digest[SHA256_DIGEST_SIZE] = {0};
    struct sha256_ctx hash;

    for (sha256_init(&hash); at < text + len; at += 2 * sizeof digest) {
        sha256_update(&hash, sizeof digest, digest);
        sha256_update(&hash, strlen(secret->name), (const uint8_t *)secret->name);
        sha256_digest(&hash, sizeof digest, digest);
        base16_encode_update(at, sizeof digest, digest);
    }
    text[len] = '\0';
    return text;
}

/* What the user typed may be the value by mistake, so it is not repeated until it has a name. */
static int check_option(const char *option, const char **name, struct rule *host)
{
    option += strspn(option, BLANKS);

    size_t len = strcspn(option, "@=" BLANKS);

    if (!len || option[len] != '@')
        return complain(-EINVAL, "--secret takes a variable's name and a host, as in "
                                 "GITHUB_TOKEN@api.github.com");
    *name = word_printf("%.*s", (int)len, option);

    const char *problem =
        rule_parse(option + len + 1, host) ?: rule_parse(secret_host(option), host);

    if (!problem && (host->methods[0] || host->kind == RULE_PUBLIC || host->prefix < 128))
        problem = "give a host, *.domain or an address";
    return problem ? complain(-EINVAL, "--secret for '%s': %s", option + len + 1, problem) : 0;
}

/* Blanks round it, such as the newline of a file that it came from, are no part of it. */
static int read_value(struct secret *secret)
{
    const char *value = getenv(secret->name) ?: "";
    size_t len = strlen(value += strspn(value, BLANKS));
    bool is_name = strlen(secret->name) < PRIVATE_LEN_MIN ||
                   !strpbrk(secret->name, "abcdefghijklmnopqrstuvwxyz");

    while (len && strchr(BLANKS, value[len - 1]))
        len--;
    if (!len)
        return complain(-EINVAL, "--secret: %s is not exported, or is empty",
                        is_name ? secret->name : "the variable that it names");
    if (len < SECRET_BYTES_MIN || len > SECRET_BYTES_MAX)
        return complain(-EINVAL, "--secret %s: a secret has from %d to %d bytes", secret->name,
                        SECRET_BYTES_MIN, SECRET_BYTES_MAX);
    for (size_t i = 0; i < len; i++)
        if ((uint8_t)value[i] < ' ' || value[i] == '\x7f')
            return complain(-EINVAL,
                            "--secret %s: it has a newline or a control character, "
                            "which no HTTP header can",
                            secret->name);
    secret->value = must_allocate(strndup(value, len));
    secret->prefix_len = prefix_length(secret->value);
    secret->placeholder = make_placeholder(secret);
    return 0;
}

static bool overlap(const struct rule *a, const struct rule *b)
{
    if (a->ports.last < b->ports.first || b->ports.last < a->ports.first)
        return false;
    if (a->kind == RULE_NETWORK)
        return rule_matches_ip(b, a->ip);
    return rule_matches_name(b, a->name) || (b->name[0] && rule_matches_name(a, b->name)) ||
           (a->kind == b->kind && strcmp(a->name, b->name) == 0);
}

/* Is one of them an HTTP rule: for this host, if one is given? */
static bool has_http_rule(struct words rules, const struct rule *host)
{
    for (size_t i = 0; i < rules.count; i++) {
        struct rule rule;

        if (!rule_parse(rules.items[i], &rule) && rule.methods[0] &&
            (!host || overlap(host, &rule)))
            return true;
    }
    return false;
}

/* Returns `text` with the placeholder for the value. */
static const char *disguise(const char *text, const struct secret *secret)
{
    const char *found = strstr(text, secret->value);
    struct text changed = {0};

    if (!found)
        return text;
    for (; found; found = strstr(text, secret->value)) {
        text_printf(&changed, "%.*s%s", (int)(found - text), text, secret->placeholder);
        text = found + strlen(secret->value);
    }
    text_append_string(&changed, text);
    return must_allocate(changed.failed ? NULL : changed.data);
}

/* The value may be under another name too, or the caller's shell may have put it in the command. */
static void conceal(struct plan *plan, char **command, const struct secret *secret)
{
    for (size_t i = 0; i < plan->env.count; i++)
        plan->env.items[i] = disguise(plan->env.items[i], secret);
    for (char **word = command; *word; word++)
        *word = (char *)disguise(*word, secret);
    for (char **variable = environ; *variable; variable++)
        for (char *at = *variable; (at = strstr(at, secret->value));)
            at = mempcpy(at, secret->placeholder, strlen(secret->value));
    environment_set(&plan->env, word_printf("%s=%s", secret->name, secret->placeholder));
    unsetenv(secret->name);
}

static int add_roots(struct text *setup)
{
    AUTO_TEXT struct text hosts = {0};
    char *callers;
    int error = read_callers_roots(&callers);

    read_host_roots(&hosts);
    fields_add(setup, "trusted", hosts.data ?: "");
    fields_add(setup, "trusted", callers ?: "");
    return error;
}

static int start_helper(struct plan *plan, struct text *setup)
{
    char *pem = word_alloc_zeroed(PAGE_BYTES);
    int channel = setup->failed ? -ENOMEM : http_order(HTTP_SECRETS, setup);
    AUTO_CLOSE int fd = -1;

    if (channel < 0 ||
        channel_receive(channel, &(struct message_header){0}, pem, PAGE_BYTES - 1, &fd, 0) <= 0)
        return http_fail("it did not start");
    plan->authority = pem;
    return 0;
}

int plan_secrets(struct plan *plan, struct options *options)
{
    struct secret secrets[SECRETS_MAX];
    struct words given = options->allow;
    size_t count = options->secrets.count;
    AUTO_TEXT struct text setup = {0};

    if (!count && !has_http_rule(given, NULL) && !has_http_rule(options->deny, NULL))
        return 0;
    if (count > SECRETS_MAX)
        return complain(-E2BIG, "--secret can be given at most %d times", SECRETS_MAX);

    int error = add_roots(&setup);

    for (size_t i = 0; !error && i < count; i++) {
        struct rule host;

        if ((error = check_option(options->secrets.items[i], &secrets[i].name, &host)
                         ?: read_value(&secrets[i])))
            break;
        fields_add(&setup, "value", secrets[i].value);
        fields_add(&setup, "placeholder", secrets[i].placeholder);
        fields_add_number(&setup, "prefix", (int64_t)secrets[i].prefix_len);
        /* Rules for the host say all that may be done there. */
        if (!has_http_rule(options->allow, &host))
            words_add(&options->allow, secret_host(options->secrets.items[i]));
    }
    if (error)
        return error;
    for (size_t i = 0; i < count; i++)
        conceal(plan, options->command, &secrets[i]);
    return start_helper(plan, &setup);
}
