#include <criterion/criterion.h>

#include "helpers/net/policy.h"

static struct rule allow[4], deny[4];
static struct pin pins[2];
static struct policy policy = {.allow = allow, .deny = deny, .pins = pins};

static struct in6_addr ip(const char *text)
{
    struct in6_addr out;
    cr_assert(ip_parse(text, strlen(text), &out), "%s", text);
    return out;
}

#define ALLOW(text) cr_assert_null(rule_parse(text, &allow[policy.allow_count++]))
#define DENY(text)  cr_assert_null(rule_parse(text, &deny[policy.deny_count++]))

static struct attempt tcp(const char *name, const char *address, uint16_t port)
{
    struct attempt attempt = {.kind = ATTEMPT_TCP, .to = {ip(address), port}, .resolved = true};
    strcpy(attempt.name, name);
    return attempt;
}

static struct attempt udp(const char *name, const char *address, uint16_t port)
{
    struct attempt attempt = tcp(name, address, port);
    attempt.kind = ATTEMPT_UDP;
    return attempt;
}

static struct attempt lookup(const char *name)
{
    struct attempt attempt = {.kind = ATTEMPT_LOOKUP};
    strcpy(attempt.name, name);
    return attempt;
}

static struct attempt claiming(struct attempt attempt, const char *claim)
{
    strcpy(attempt.claim, claim);
    return attempt;
}

static bool passes(struct attempt attempt)
{
    return policy_judge(&policy, &attempt).kind == VERDICT_ALLOWED;
}

#define PUBLIC "93.184.216.34"

Test(names, are_normalised_or_refused)
{
    const char *bad[] = {"",     ".",     "a..b",       "a.b..",      "-a.b",    "a b", "a/b",
                         "a\nb", "127.1", "2130706433", "0x7f000001", "1.2.3.4", "é.fr"};
    char out[HOST_NAME_BYTES], long_name[300];

    cr_assert(name_normalise("_Srv.ExAmple.COM.", 17, out));
    cr_assert_str_eq(out, "_srv.example.com");
    cr_assert_not(name_normalise("a.com\0.evil", 11, out));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_assert_not(name_normalise(bad[i], strlen(bad[i]), out), "%s", bad[i]);

    memset(long_name, 'a', sizeof long_name);
    cr_assert_not(name_normalise(long_name, 64, out));
    long_name[63] = long_name[127] = long_name[191] = '.';
    cr_assert(name_normalise(long_name, 253, out));
    cr_assert_not(name_normalise(long_name, 254, out));
}

Test(rules, bad_ones_are_refused)
{
    const char *bad[] = {"",         ":80",       "a.com:",      "a.com:0",     "a.com:65536",
                         "a.com:x",  "a.com:9-8", "https://a.b", "a.com/path",  "*a.com",
                         "a.*.com",  "*.",        "a.com,b.com", "10.0.0.0/33", "10.0.0.0/",
                         "::1/129",  "[::1",      "[1.2.3.4]",   "1.2.3",       "010.0.0.1",
                         "a.com:1:2"};
    struct rule rule;

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_assert_not_null(rule_parse(bad[i], &rule), "%s", bad[i]);
}

Test(policy, name_and_port_must_both_match)
{
    ALLOW(" Example.COM.:443\r\n");
    cr_assert(passes(lookup("example.com")));
    cr_assert(passes(tcp("example.com", PUBLIC, 443)));
    cr_assert_not(passes(tcp("example.com", PUBLIC, 80)));
    cr_assert_not(passes(tcp("", PUBLIC, 443)));
    cr_assert_not(passes(lookup("www.example.com")));
    cr_assert_not(passes(lookup("example.com.evil.net")));
}

Test(policy, wildcard_covers_subdomains_only)
{
    ALLOW("*.example.com");
    cr_assert(passes(lookup("a.b.example.com")));
    cr_assert_not(passes(lookup("example.com")));
    cr_assert_not(passes(lookup("notexample.com")));
}

Test(policy, star_is_the_public_internet)
{
    const char *special[] = {"0.0.0.0",
                             "0.1.2.3",
                             "10.1.2.3",
                             "100.64.0.1",
                             "127.9.9.9",
                             "172.31.0.1",
                             "169.254.169.254",
                             "192.168.1.1",
                             "198.19.0.1",
                             "224.0.0.1",
                             "255.255.255.255",
                             "::",
                             "::1",
                             "::7f00:1",
                             "::ffff:127.0.0.1",
                             "::ffff:169.254.169.254",
                             "fd00:ec2::254",
                             "fe80::1",
                             "ff02::1",
                             "2002:7f00:1::",
                             "64:ff9b::a00:1",
                             "2001::1",
                             "168.63.129.16"};
    const char *public[] = {PUBLIC, "172.32.0.1", "100.128.0.1", "2606:4700::1",
                            "64:ff9b::808:808"};

    ALLOW("*");
    for (size_t i = 0; i < ARRAY_SIZE(special); i++) {
        cr_assert_not(passes(tcp("", special[i], 80)), "%s", special[i]);
        cr_assert_not(passes(tcp("rebind.example", special[i], 80)), "%s", special[i]);
    }
    for (size_t i = 0; i < ARRAY_SIZE(public); i++)
        cr_assert(passes(tcp("", public[i], 80)) && passes(tcp("a.example", public[i], 80)));
    cr_assert_not(passes(lookup(HOST_ALIAS)));
}

Test(policy, private_address_needs_a_rule_or_a_pin)
{
    ALLOW("*.corp.example");
    ALLOW("10.1.0.0/17:5432-5433");
    ALLOW("[fd00::/8]:443");
    pins[policy.pin_count++] = (struct pin){"git.corp.example", ip("192.168.0.9")};
    cr_assert(passes(tcp("db.corp.example", "10.1.127.3", 5433)));
    cr_assert(passes(tcp("", "::ffff:10.1.2.3", 5432)));
    cr_assert(passes(tcp("", "fd12::1", 443)));
    cr_assert(passes(tcp("git.corp.example", "192.168.0.9", 22)));
    cr_assert_not(passes(tcp("db.corp.example", "10.1.128.3", 5432)));
    cr_assert_not(passes(tcp("db.corp.example", "10.1.2.3", 22)));
    cr_assert_not(passes(tcp("db.corp.example", "192.168.0.9", 22)));
    cr_assert_not(passes(tcp("", "192.168.0.9", 22)));
    cr_assert_not(passes(tcp("other.example", "10.1.2.3", 5432)));
}

Test(policy, deny_wins)
{
    ALLOW("*");
    ALLOW("0.0.0.0/0");
    DENY("evil.example");
    DENY("*:25");
    DENY("93.184.0.0/16");
    cr_assert_not(passes(lookup("evil.example")));
    cr_assert(passes(lookup("mail.example")));
    cr_assert_not(passes(tcp("mail.example", "8.8.8.8", 25)));
    cr_assert_not(passes(tcp("good.example", PUBLIC, 443)));
    cr_assert_not(passes(tcp("", "64:ff9b::" PUBLIC, 443)));
    cr_assert_not(passes(tcp("", "0.0.0.0", 443)));
    cr_assert_not(passes(claiming(tcp("", "8.8.8.8", 443), "evil.example")));
    cr_assert(passes(claiming(tcp("", "8.8.8.8", 443), "good.example")));
}

Test(policy, a_family_does_not_open_the_other)
{
    ALLOW("::/0");
    cr_assert(passes(tcp("", "fd00::1", 80)));
    cr_assert_not(passes(tcp("", "10.0.0.1", 80)));
}

Test(policy, claim_must_be_allowed_on_that_port)
{
    ALLOW("a.example");
    ALLOW("b.example:443");
    cr_assert(passes(claiming(tcp("a.example", PUBLIC, 443), "b.example")));
    cr_assert_not(passes(claiming(tcp("a.example", PUBLIC, 80), "b.example")));
    cr_assert_not(passes(claiming(tcp("a.example", PUBLIC, 443), "c.example")));
    cr_assert_not(passes(claiming(tcp("a.example", PUBLIC, 443), "[::1]")));
}

Test(policy, udp_needs_an_address)
{
    ALLOW("a.example");
    ALLOW(PUBLIC ":53");
    cr_assert(passes(udp("", PUBLIC, 53)));
    cr_assert(passes(udp("a.example", PUBLIC, 53)));
    cr_assert_not(passes(udp("a.example", PUBLIC, 443)));
}

static struct attempt approved(struct attempt attempt)
{
    attempt.approved = true;
    return attempt;
}

Test(approvals, count_as_one_rule_for_the_host_and_port)
{
    DENY("bad.test");
    DENY("11.0.0.0/8");
    cr_assert_not(passes(tcp("good.test", PUBLIC, 443)));
    cr_assert(passes(approved(tcp("good.test", PUBLIC, 443))));
    cr_assert(passes(approved(claiming(tcp("good.test", PUBLIC, 443), "good.test"))));
    cr_assert(passes(approved(tcp("", "10.0.0.1", 80))));

    cr_assert_not(passes(approved(claiming(tcp("good.test", PUBLIC, 443), "other.test"))));
    cr_assert_not(passes(approved(tcp("good.test", "10.0.0.1", 443))));
    cr_assert_not(passes(approved(tcp("good.test", "11.0.0.1", 443))));
    cr_assert_not(passes(approved(tcp("bad.test", PUBLIC, 443))));
}
