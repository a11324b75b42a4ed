#include "helpers/net/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "base/host/descriptor.h"
#include "base/host/words.h"
#include "helpers/net/check.h"
#include "helpers/net/proxy/tunnel.h"

#define PATIENCE (3 * SECOND) /* with one address, while there are others to try */

/* Behind a proxy the host's resolver may never answer. Once it has not, it is given less time. */
#define RESOLVER_PATIENCE        (2 * SECOND)
#define SILENT_RESOLVER_PATIENCE (200 * MILLISECOND)

static bool resolver_is_silent;

/* The last proxy that answered, so that its name need not wait behind such look-ups. */
static struct {
    const struct proxy *proxy;
    struct addresses addresses;
} answering;

void tune_stream(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

static int connect_to(int fd, struct endpoint to)
{
    union inet_sockaddr address;
    socklen_t len = endpoint_to_sockaddr(to, ip_is_v4(to.ip) ? AF_INET : AF_INET6, &address);
    return connect(fd, &address.any, len) < 0 ? -errno : 0;
}

static int take_socket(struct dial *dial)
{
    int fd = dial->watch.fd;

    timer_cancel(&dial->timer);
    watch_stop(&dial->watch);
    dial->watch.fd = -1;
    return fd;
}

static void drop_socket(struct dial *dial)
{
    fd_close_at(&(int){take_socket(dial)});
}

/* The address that is being tried. */
static struct endpoint peer_of(const struct dial *dial)
{
    return (struct endpoint){dial->addresses.ips[dial->next - 1],
                             dial->proxy ? dial->proxy->at.port : dial->attempt.to.port};
}

static int begin_connect(struct dial *dial)
{
    struct endpoint to = peer_of(dial);
    int type = dial->attempt.kind == ATTEMPT_TCP ? SOCK_STREAM : SOCK_DGRAM;

    dial->watch.fd =
        socket(ip_is_v4(to.ip) ? AF_INET : AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->watch.fd < 0)
        return errno == EAFNOSUPPORT ? -ENETUNREACH : -ENOBUFS;
    if (type == SOCK_STREAM)
        tune_stream(dial->watch.fd);
    int error = connect_to(dial->watch.fd, to);
    return error && error != -EINPROGRESS ? error : watch_set(&dial->watch, EPOLLOUT);
}

static int complain_of_proxy(const struct attempt *attempt, uint32_t failure)
{
    int error = check_refuse(attempt, (struct verdict){VERDICT_PROXY, failure});
    return failure == PROXY_UNREACHABLE || failure >= 500 ? -EHOSTUNREACH : error;
}

static int check_peer(struct dial *dial)
{
    if (dial->proxy)
        return 0; /* the user chose it */
    dial->attempt.to = peer_of(dial);
    return check_rules(&dial->attempt) ?: check_record(&dial->attempt);
}

static void go_by_proxy(struct dial *dial);

static void try_next(struct dial *dial)
{
    drop_socket(dial);
    while (dial->next < dial->addresses.count) {
        dial->next++;
        int error = check_peer(dial) ?: begin_connect(dial);
        if (!error && dial->attempt.kind == ATTEMPT_UDP)
            return dial->done(dial, take_socket(dial));

        bool has_others = dial->next < dial->addresses.count || dial->last_resort;

        if (!error)
            return timer_arm(&dial->timer, has_others ? time_now() + PATIENCE : NEVER);
        dial->error = dial->error ?: error;
        drop_socket(dial);
    }
    if (dial->last_resort && dial->error != -ECONNREFUSED && dial->error != -EACCES) {
        dial->proxy = TAKE(dial->last_resort);
        return go_by_proxy(dial);
    }
    if (dial->proxy) {
        answering.proxy = NULL;
        dial->error = complain_of_proxy(&dial->attempt, PROXY_UNREACHABLE);
    }
    dial->done(dial, dial->error ?: -EHOSTUNREACH);
}

static void on_timer(struct timer *timer)
{
    try_next(container_of(timer, struct dial, timer));
}

static void on_tunnelled(void *context, int result)
{
    struct dial *dial = context;

    dial->tunnel = NULL;
    if (result != TUNNEL_TRY_FORWARDING)
        return dial->done(dial, result);
    dial->forwards = true;
    dial->next--;
    try_next(dial);
}

static void ask_proxy(struct dial *dial)
{
    struct tunnel_order order = {dial->proxy,       &dial->attempt, dial->forwards,
                                 complain_of_proxy, on_tunnelled,   dial};

    answering.proxy = dial->proxy;
    answering.addresses = (struct addresses){1, {peer_of(dial).ip}};
    if (!(dial->tunnel = tunnel_start(take_socket(dial), order)))
        dial->done(dial, -ENOBUFS);
}

/*
 * The second connect fetches the outcome, and matters to the wall: until it has succeeded, Linux
 * would let the socket connect elsewhere after a reset, which sendmsg can ask for.
 */
static void on_connected(struct watch *watch, unsigned events)
{
    struct dial *dial = container_of(watch, struct dial, watch);
    int error = connect_to(watch->fd, peer_of(dial));

    if (!error && dial->proxy) {
        ask_proxy(dial);
    } else if (!error) {
        dial->done(dial, take_socket(dial));
    } else if (error != -EALREADY) {
        dial->error = error;
        try_next(dial);
    }
}

static void on_proxy_resolved(void *context, const struct addresses *found)
{
    struct dial *dial = context;

    dial->lookup = NULL;
    dial->addresses = *found;
    dial->next = 0;
    timer_arm(&dial->timer, 0);
}

static void resolve_proxy(struct dial *dial)
{
    if (!dial->proxy->name[0])
        on_proxy_resolved(dial, &(struct addresses){1, {dial->proxy->at.ip}});
    else if (dial->proxy == answering.proxy)
        on_proxy_resolved(dial, &answering.addresses);
    else if (!(dial->lookup = lookup_start(dial->proxy->name, on_proxy_resolved, dial)))
        on_proxy_resolved(dial, &(struct addresses){0});
}

static bool has_rule_of_its_own(const char *name)
{
    for (size_t i = 0; i < rules.allow_count; i++)
        if (rules.allow[i].kind == RULE_NAME && rule_matches_name(&rules.allow[i], name))
            return true;
    return false;
}

/* Such a name means something else on the proxy's network, so no wildcard sends it there. */
static bool is_local_name(const char *name)
{
    const char *top = strrchr(name, '.');

    return !top || word_among(top, ".localhost", ".localdomain", ".local", ".internal", ".arpa");
}

static bool denies_an_address(uint16_t port)
{
    for (const struct rule *rule = rules.deny; rule < rules.deny + rules.deny_count; rule++)
        if (rule->kind == RULE_NETWORK && rule->ports.first <= port && port <= rule->ports.last)
            return true;
    return false;
}

static bool has_http_rules(struct endpoint to)
{
    const struct attempt bare = {ATTEMPT_TCP, .to = to, .resolved = true};

    return policy_judge_unread(&rules, &bare).kind != policy_judge(&rules, &bare).kind;
}

/* Given the addresses that are left. If not, the dial goes on as it would with no proxy. */
static bool needs_proxy(const struct dial *dial)
{
    for (size_t i = 0; i < dial->addresses.count; i++)
        if (!route_is_direct(dial->addresses.ips[i]))
            return true;
    return !dial->addresses.count && dial->proxy->kind != PROXY_SOCKS5 &&
           (dial->attempt.approved || has_rule_of_its_own(dial->attempt.name) ||
            !is_local_name(dial->attempt.name));
}

/*
 * A proxy that is given the name may choose any of its addresses, so all must pass. One that has
 * HTTP rules stays in the attempt, by which each request will be judged.
 */
static int check_for_proxy(struct dial *dial)
{
    struct attempt *attempt = &dial->attempt;
    bool by_name = attempt->name[0] && dial->proxy->kind != PROXY_SOCKS5;
    const struct addresses *possible = by_name ? &dial->found : &dial->addresses;
    const struct in6_addr *kept = by_name ? NULL : &possible->ips[0];

    attempt->resolved = possible->count > 0;
    if (!possible->count && denies_an_address(attempt->to.port) &&
        !has_rule_of_its_own(attempt->name))
        return complain_of_proxy(attempt, PROXY_UNCHECKED);
    for (size_t i = by_name ? possible->count : 1; i--;) {
        attempt->to.ip = possible->ips[i];
        int error = check_rules(attempt);
        if (error)
            return error;
        if (has_http_rules(attempt->to))
            kept = &possible->ips[i];
    }
    attempt->resolved = kept != NULL;
    if (kept)
        attempt->to.ip = *kept;
    attempt->proxied = true;
    return check_record(attempt);
}

static void go_by_proxy(struct dial *dial)
{
    if (!(dial->error = check_for_proxy(dial)))
        return resolve_proxy(dial);
    dial->proxy = NULL;
    dial->addresses.count = 0;
    timer_arm(&dial->timer, 0);
}

/* Keeps the addresses that the rules allow. If there are none, one stays to be refused aloud. */
static void on_resolved(void *context, const struct addresses *found)
{
    struct dial *dial = context;

    dial->lookup = NULL;
    dial->found = *found;
    dial->attempt.resolved = true;
    for (size_t i = 0; i < found->count; i++) {
        dial->attempt.to.ip = found->ips[i];
        if (policy_judge(&rules, &dial->attempt).kind == VERDICT_ALLOWED)
            dial->addresses.ips[dial->addresses.count++] = found->ips[i];
    }
    if (found->count && !dial->addresses.count)
        dial->addresses.ips[dial->addresses.count++] = found->ips[0];
    timer_cancel(&dial->timer);
    dial->timer.fire = on_timer;
    if (dial->proxy && needs_proxy(dial)) {
        if (!dial->proxy->is_last_resort || !found->count)
            return go_by_proxy(dial);
        dial->last_resort = dial->proxy;
    }
    dial->proxy = NULL;
    if (dial->attempt.kind == ATTEMPT_UDP) /* at once, since the guest may send and exit */
        try_next(dial);
    else
        timer_arm(&dial->timer, 0);
}

static void on_answered(void *context, const struct addresses *found)
{
    resolver_is_silent &= !found->count;
    on_resolved(context, found);
}

static void on_resolver_silent(struct timer *timer)
{
    struct dial *dial = container_of(timer, struct dial, timer);

    resolver_is_silent = true;
    lookup_cancel(dial->lookup);
    on_resolved(dial, &(struct addresses){0});
}

static nanos resolver_patience(const struct proxy *proxy)
{
    return resolver_is_silent && !proxy->is_last_resort ? SILENT_RESOLVER_PATIENCE
                                                        : RESOLVER_PATIENCE;
}

void dial_start(struct dial *dial)
{
    struct addresses known = {0};

    dial->watch = (struct watch){.fd = -1, .ready = on_connected};
    dial->timer.fire = on_resolver_silent;
    if (dial->attempt.resolved)
        known.ips[known.count++] = dial->attempt.to.ip;
    for (size_t i = 0; i < rules.pin_count && known.count < ADDRESSES_MAX; i++)
        if (strcmp(rules.pins[i].name, dial->attempt.name) == 0)
            known.ips[known.count++] = rules.pins[i].ip;

    if (!known.count || dial->attempt.resolved)
        dial->proxy = route_proxy(&dial->attempt);
    if (!known.count)
        dial->lookup = lookup_start(dial->attempt.name, on_answered, dial);
    if (!dial->lookup)
        on_resolved(dial, &known);
    else if (dial->proxy && dial->proxy->kind != PROXY_SOCKS5)
        timer_arm(&dial->timer, time_now() + resolver_patience(dial->proxy));
}

void dial_cancel(struct dial *dial)
{
    if (dial->lookup)
        lookup_cancel(TAKE(dial->lookup));
    if (dial->tunnel)
        tunnel_cancel(TAKE(dial->tunnel));
    drop_socket(dial);
}
