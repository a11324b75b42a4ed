/*
 * The network's options, and REQUEST_NET. With no rule there is nothing to judge, and the warden
 * refuses each request itself. Otherwise the first request starts cordon-net, which gets them all.
 */
#include "warden/net/service.h"

#include <errno.h>

#include "abi/net/bind.h"
#include "base/host/message.h"
#include "warden/net/helper.h"
#include "warden/net/reports.h"
#include "warden/net/surroundings.h"
#include "warden/oversight/audit.h"

static const struct options *options;

static int refuse(const struct net_request *asked)
{
    struct attempt attempt;

    if (attempt_from_request(asked, &attempt))
        return -ENETUNREACH;
    return net_refuse(&attempt, (struct verdict){.kind = VERDICT_NO_RULE});
}

void serve_net(struct request *request)
{
    const struct net_request *asked = request->payload;
    bool has_reply = asked->operation != NET_CLOSE && asked->operation != NET_UNBIND;

    if (options_open_network(options) || options->deny.count) {
        net_helper_start(options);
        net_helper_forward(request, has_reply);
    } else if (has_reply) {
        link_reply(request, refuse(asked), NULL, 0, -1);
    }
}

void net_describe_container(void)
{
    if (options->container) {
        struct net_event event = {.kind = NET_SURROUNDINGS, .surroundings = surroundings_find()};
        link_event(EVENT_NET, 0, 0, &event, sizeof event, -1);
    }
}

static void pass_answer(const struct net_report *question, int error)
{
    net_helper_order(ORDER_ANSWER, error, question, sizeof *question, -1);
}

static int add_rules(enum net_order kind, const char *option, struct words words)
{
    for (size_t i = 0; i < words.count; i++) {
        struct rule rule;
        const char *problem = rule_parse(words.items[i], &rule);
        if (problem)
            return complain(-EINVAL, "%s '%s': %s", option, words.items[i], problem);
        net_helper_order(kind, 0, &rule, sizeof rule, -1);
    }
    return 0;
}

static int add_pin(const char *text)
{
    size_t name_len = strcspn(text, ":=");
    const char *address = text + name_len + 1;
    struct pin pin = {.ip = ip_from_v4(INADDR_LOOPBACK)};

    if (!text[name_len] || !name_normalise(text, name_len, pin.name) ||
        (strcmp(address, "host-gateway") != 0 && !ip_parse(address, strlen(address), &pin.ip)))
        return complain(-EINVAL, "--add-host '%s': expected NAME:ADDRESS, as in db.test:10.0.0.5",
                        text);
    net_helper_order(ORDER_PIN, 0, &pin, sizeof pin, -1);
    return 0;
}

static int listen_on(struct endpoint at, uint16_t guest_port)
{
    int fd = socket_bound_to(at, BIND_REUSE_ADDRESS |
                                     (ip_is_v4(at.ip) ? 0 : BIND_IPV6 | BIND_IPV6_ONLY));
    if (fd < 0)
        return fd;
    int error = listen(fd, SOMAXCONN) ? -errno : 0;
    net_helper_order(ORDER_PUBLISH, 0, &guest_port, sizeof guest_port, fd);
    return error;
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

static int publish(const char *spec)
{
    size_t len = strcspn(spec, "/");
    struct port_range host, guest;
    struct in6_addr ip;

    if (spec[len] && strcmp(spec + len, "/tcp") != 0)
        return complain(-EINVAL, "-p '%s': only TCP ports can be published", spec);
    if (!parse_ports(spec, len, &ip, &host, &guest))
        return complain(-EINVAL, "-p '%s': expected [ADDRESS:]HOST:GUEST, as in 8080:8000", spec);

    for (int i = 0; i <= host.last - host.first; i++) {
        int error = listen_on((struct endpoint){ip, host.first + i}, guest.first + i);
        if (error)
            return complain_errno(error, "-p '%s': cannot listen on port %d", spec, host.first + i);
    }
    return 0;
}

static int start(struct service_setup *setup)
{
    options = setup->options;
    if (options->network && strcmp(options->network, "none") != 0)
        return complain(-EINVAL,
                        "--network '%s': the only choice is none; --allow opens the network",
                        options->network);
    if (options->network && options_open_network(options))
        return complain(-EINVAL, "--network none cannot be combined with --allow, -p or --ask-net");

    const struct net_settings settings = {options->net_rate, options->connect_rate,
                                          options->ask_net, audit_is_on()};
    net_reports_start(options, pass_answer);
    net_helper_order(ORDER_SETTINGS, 0, &settings, sizeof settings, -1);
    int error = add_rules(ORDER_ALLOW, "--allow", options->allow)
                    ?: add_rules(ORDER_DENY, "--deny", options->deny);
    for (size_t i = 0; !error && i < options->add_hosts.count; i++)
        error = add_pin(options->add_hosts.items[i]);
    error = error ?: add_pin(HOST_ALIAS ":127.0.0.1") ?: add_pin(HOST_ALIAS ":::1");
    for (size_t i = 0; !error && i < options->publish.count; i++)
        error = publish(options->publish.items[i]);
    if (!error && options->publish.count)
        net_helper_start(options);
    return error;
}

const struct service net_service = {.start = start, .finish = net_helper_finish};
