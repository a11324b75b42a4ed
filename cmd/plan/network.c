/* The network's options: the rules for cordon-net, and the ports of -p. */
#include <errno.h>

#include "abi/helpers/net.h"
#include "abi/net/bind.h"
#include "base/host/message.h"
#include "cmd/plan/plan.h"

static int add_rules(struct text *setup, const char *option, struct words words)
{
    for (size_t i = 0; i < words.count; i++) {
        struct rule rule;
        const char *problem = rule_parse(words.items[i], &rule);
        if (problem)
            return complain(-EINVAL, "%s '%s': %s", option, words.items[i], problem);
        text_append(setup, &rule, sizeof rule);
    }
    return 0;
}

const char *secret_host(const char *secret)
{
    const char *host = strchr(secret, '@') + 1;
    int len = (int)strcspn(host += strspn(host, " \t\r\n"), " \t\r\n");
    struct rule rule;

    if (rule_parse(host, &rule) || rule.ports.first)
        return host;
    return word_printf(*host != '[' && strchr(host, ':') ? "[%.*s]:443" : "%.*s:443", len, host);
}

static int add_pin(struct text *setup, const char *text)
{
    size_t name_len = strcspn(text, ":=");
    const char *address = text + name_len + 1;
    struct pin pin = {.ip = ip_from_v4(INADDR_LOOPBACK)};

    if (!text[name_len] || !name_normalise(text, name_len, pin.name) ||
        (strcmp(address, "host-gateway") != 0 && !ip_parse(address, strlen(address), &pin.ip)))
        return complain(-EINVAL, "--add-host '%s': expected NAME:ADDRESS, as in db.test:10.0.0.5",
                        text);
    text_append(setup, &pin, sizeof pin);
    return 0;
}

static int listen_on(struct plan *plan, struct endpoint at, uint32_t guest_port)
{
    bool is_udp = guest_port & PUBLISH_UDP;
    int fd = socket_bound_to(at, (is_udp ? BIND_UDP : BIND_REUSE_ADDRESS) |
                                     (ip_is_v4(at.ip) ? 0 : BIND_IPV6 | BIND_IPV6_ONLY));
    if (fd < 0)
        return fd;
    plan->ports = array_grow(plan->ports, plan->port_count, sizeof *plan->ports);
    plan->ports[plan->port_count++] = (struct published_port){fd, guest_port};
    return !is_udp && listen(fd, SOMAXCONN) ? -errno : 0;
}

static bool parse_ports(const char *spec, size_t len, struct in6_addr *ip, struct port_range *host,
                        struct port_range *guest)
{
    const char *second = memrchr(spec, ':', len);
    if (!second)
        return false;
    const char *first = memrchr(spec, ':', second - spec);
    const char *host_text = first ? first + 1 : spec;

    *ip = ip_from_v4(INADDR_LOOPBACK);
    return (!first || ip_parse(spec, first - spec, ip)) &&
           ports_parse(host_text, second - host_text, host) &&
           ports_parse(second + 1, spec + len - second - 1, guest) &&
           host->last - host->first == guest->last - guest->first;
}

static int publish(struct plan *plan, const char *spec)
{
    size_t len = strcspn(spec, "/");
    struct port_range host, guest;
    struct in6_addr ip;
    uint32_t udp = strcasecmp(spec + len, "/udp") == 0 ? PUBLISH_UDP : 0;

    if (spec[len] && !udp && strcasecmp(spec + len, "/tcp") != 0)
        return complain(-EINVAL, "-p '%s': the protocol is tcp or udp", spec);
    if (!parse_ports(spec, len, &ip, &host, &guest))
        return complain(-EINVAL, "-p '%s': expected [ADDRESS:]HOST:GUEST, as in 8080:8000", spec);

    for (int i = 0; i <= host.last - host.first; i++) {
        int error = listen_on(plan, (struct endpoint){ip, host.first + i}, (guest.first + i) | udp);
        if (error)
            return complain_errno(error, "-p '%s': cannot listen on port %d", spec, host.first + i);
    }
    return 0;
}

int plan_network(struct plan *plan)
{
    const struct options *options = plan->options;
    struct text *setup = &plan->net_setup;
    const struct net_settings settings = {options->net_rate,      options->connect_rate,
                                          options->ask_net,       options->audit != NULL,
                                          options->allow.count,   options->deny.count,
                                          options->secrets.count, options->add_hosts.count + 2};

    if (options->network && strcmp(options->network, "none") != 0)
        return complain(-EINVAL,
                        "--network '%s': the only choice is none; --allow opens the network",
                        options->network);
    if (options->network && options_open_network(options))
        return complain(
            -EINVAL, "--network none cannot be combined with --allow, --secret, -p or --ask-net");

    text_append(setup, &settings, sizeof settings);
    int error =
        add_rules(setup, "--allow", options->allow) ?: add_rules(setup, "--deny", options->deny);
    for (size_t i = 0; !error && i < options->secrets.count; i++)
        error =
            add_rules(setup, "--secret",
                      (struct words){&(const char *){secret_host(options->secrets.items[i])}, 1});
    for (size_t i = 0; !error && i < options->add_hosts.count; i++)
        error = add_pin(setup, options->add_hosts.items[i]);
    error = error ?: add_pin(setup, HOST_ALIAS ":127.0.0.1") ?: add_pin(setup, HOST_ALIAS ":::1");
    for (size_t i = 0; !error && i < options->publish.count; i++)
        error = publish(plan, options->publish.items[i]);
    return error;
}
