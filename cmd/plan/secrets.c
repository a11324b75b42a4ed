/*
 * --secret. Each value goes from the caller's environment to cordon-http, and is written over
 * there. Only a hash of it stays, by which it is known if a client of the sandbox sends it again.
 */
#include <errno.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "abi/helpers/http.h"
#include "base/fields.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/random.h"
#include "cmd/plan/plan.h"
#include "cmd/plan/process/environment.h"
#include "warden/net/net.h"

#define BLANKS          " \t\r\n"
#define PRIVATE_LEN_MIN 16 /* of a placeholder, and of what is left of a value after its prefix */
#define MARK            "cordon"

static struct secret {
    const char *name, *placeholder;
    const char *value; /* in the environment, until it is written over. No NUL ends it */
    size_t len, prefix_len;
    uint64_t hash, weight; /* the second is hash_base to the power of `len` */
} secrets[SECRETS_MAX];
static size_t secret_count;
static uint64_t hash_base;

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

static size_t prefix_length(const struct secret *secret)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_prefixes); i++) {
        size_t len = strlen(known_prefixes[i]);

        if (strncmp(secret->value, known_prefixes[i], len) == 0 &&
            secret->len >= len + PRIVATE_LEN_MIN)
            return len;
    }
    return 0;
}

/* It depends on the name alone, so one that a program has stored still works in the next run. */
static char *make_placeholder(const struct secret *secret)
{
    size_t len = MAX(secret->len, PRIVATE_LEN_MIN);
    bool is_hex = strspn(secret->value, "0123456789abcdefABCDEF") == secret->len;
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
static void find_value(struct secret *secret)
{
    const char *value = getenv(secret->name) ?: "";
    size_t len = strlen(value += strspn(value, BLANKS));

    while (len && strchr(BLANKS, value[len - 1]))
        len--;
    secret->value = value;
    secret->len = len;
    secret->prefix_len = prefix_length(secret);
    secret->placeholder = make_placeholder(secret);
    hash_base = hash_base ?: random_u64() | 1;
    secret->weight = 1;
    for (size_t i = 0; i < len; i++) {
        secret->hash = secret->hash * hash_base + (uint8_t)value[i];
        secret->weight *= hash_base;
    }
}

static int check_value(const struct secret *secret)
{
    const char *value = secret->value;
    size_t len = secret->len;
    bool is_name = strlen(secret->name) < PRIVATE_LEN_MIN ||
                   !strpbrk(secret->name, "abcdefghijklmnopqrstuvwxyz");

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

/* The first place that has the hash of a value, or NULL. This is Rabin and Karp's search. */
static const char *search(const char *text, const struct secret **found)
{
    uint64_t hashes[SECRETS_MAX] = {0};

    for (size_t end = 1; text[end - 1]; end++) {
        for (size_t i = 0; i < secret_count; i++) {
            const struct secret *secret = *found = &secrets[i];
            uint8_t leaving = end > secret->len ? text[end - 1 - secret->len] : 0;

            hashes[i] = hashes[i] * hash_base + (uint8_t)text[end - 1] - leaving * secret->weight;
            if (hashes[i] == secret->hash && end >= secret->len)
                return text + end - secret->len;
        }
    }
    return NULL;
}

/* Adds `text` to `out` with placeholders for values, which are written over where they were. */
static void replace(struct text *out, const char *text)
{
    const struct secret *secret;

    for (const char *found; (found = search(text, &secret)); text = found + secret->len) {
        text_append(out, text, found - text);
        text_append(out, secret->placeholder, strlen(secret->placeholder));
        memcpy((char *)found, secret->placeholder, secret->len);
    }
    text_append_string(out, text);
    must_allocate(out->failed ? NULL : out->data);
}

/* A value may be under another name too, or the caller's shell may have put it in an argument. */
static void conceal_in(const char **word)
{
    struct text changed = {0};

    if (!secret_count || !search(*word, &(const struct secret *){0}))
        return;
    replace(&changed, *word);
    *word = changed.data;
}

static void conceal_callers_copies(struct options *options)
{
    for (char **word = environ; *word; word++)
        conceal_in((const char **)word);
    for (char **word = options->command; *word; word++)
        conceal_in((const char **)word);
    for (size_t i = 0; i < options->env.count; i++)
        conceal_in(&options->env.items[i]);
    for (size_t i = 0; i < secret_count; i++)
        unsetenv(secrets[i].name);
}

void secrets_forget(struct options *options)
{
    for (size_t i = 0; i < MIN(options->secrets.count, SECRETS_MAX); i++) {
        const char *option = options->secrets.items[i] + strspn(options->secrets.items[i], BLANKS);
        struct secret *secret = &secrets[secret_count];

        *secret = (struct secret){.name = word_printf("%.*s", (int)strcspn(option, "@"), option)};
        find_value(secret);
        secret_count += secret->len >= SECRET_BYTES_MIN;
    }
    conceal_callers_copies(options);
}

void secrets_give_placeholders(struct words *env)
{
    for (size_t i = 0; i < env->count; i++)
        conceal_in(&env->items[i]);
    for (size_t i = 0; i < secret_count; i++)
        environment_set(env, word_printf("%s=%s", secrets[i].name, secrets[i].placeholder));
}

/* The secret whose variable this field sets, or NULL. */
static const struct secret *secret_set_by(const char *field)
{
    const char *variable = fields_get((struct fields){field, strlen(field) + 1}, "env");

    for (size_t i = 0; variable && i < secret_count; i++) {
        size_t len = strlen(secrets[i].name);

        if (strncmp(variable, secrets[i].name, len) == 0 && variable[len] == '=')
            return &secrets[i];
    }
    return NULL;
}

/* What the first program gets, so does each that a client starts. */
static struct fields conceal_request(struct fields request)
{
    static struct text concealed;

    text_release(&concealed);
    for (const char *at = request.data; at < request.data + request.len; at += strlen(at) + 1) {
        const struct secret *named = secret_set_by(at);
        AUTO_BYTES char *field =
            named ? word_printf("env=%s=%s", named->name, named->placeholder) : NULL;

        replace(&concealed, field ?: at);
    }
    return fields_of(&concealed);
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

/* The values go in last, since a text that grows leaves copies of itself. */
static int send_setup(struct text *setup)
{
    size_t places[SECRETS_MAX] = {0};

    for (size_t i = 0; i < secret_count; i++) {
        fields_add(setup, "value", word_printf("%*s", (int)secrets[i].len, ""));
        places[i] = setup->len - 1 - secrets[i].len;
        fields_add(setup, "placeholder", secrets[i].placeholder);
        fields_add_number(setup, "prefix", (int64_t)secrets[i].prefix_len);
    }
    if (setup->failed)
        return -ENOMEM;
    for (size_t i = 0; i < secret_count; i++)
        memcpy(setup->data + places[i], secrets[i].value, secrets[i].len);

    int channel = http_order(HTTP_SECRETS, setup);

    for (size_t i = 0; i < secret_count; i++)
        explicit_bzero(setup->data + places[i], secrets[i].len);
    return channel;
}

static int start_helper(struct plan *plan, struct text *setup)
{
    char *pem = word_alloc_zeroed(PAGE_BYTES);
    int channel = send_setup(setup);
    AUTO_CLOSE int fd = -1;

    if (channel < 0 ||
        channel_receive(channel, &(struct message_header){0}, pem, PAGE_BYTES - 1, &fd, 0) <= 0)
        return http_fail("it did not start");
    plan->authority = pem;
    return 0;
}

int plan_secrets(struct plan *plan, struct options *options)
{
    size_t count = options->secrets.count;
    AUTO_TEXT struct text setup = {0};

    if (!count && !has_http_rule(options->allow, NULL) && !has_http_rule(options->deny, NULL))
        return 0;
    if (count > SECRETS_MAX)
        return complain(-E2BIG, "--secret can be given at most %d times", SECRETS_MAX);

    int error = add_roots(&setup);

    for (size_t i = 0; !error && i < count; i++) {
        struct rule host;

        if ((error = check_option(options->secrets.items[i], &secrets[i].name, &host)))
            break;
        find_value(&secrets[secret_count++]);
        error = check_value(&secrets[i]);
        /* Rules for the host say all that may be done there. */
        if (!has_http_rule(options->allow, &host))
            words_add(&options->allow, secret_host(options->secrets.items[i]));
    }
    if ((error = error ?: start_helper(plan, &setup)))
        return error;
    conceal_callers_copies(options);
    plan->conceal = count ? conceal_request : NULL;
    return 0;
}
