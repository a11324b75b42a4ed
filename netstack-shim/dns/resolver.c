#include "netstack-shim/dns/resolver.h"

#include "abi/net/rule.h"
#include "abi/warden/client.h"
#include "base/call.h"
#include "base/hash.h"
#include "base/heap.h"
#include "netstack-shim/core/interfaces.h"

struct known_name {
    struct hash_node by_name, by_address;
    uint32_t v4;
    char name[];
};

static struct hash_table by_name, by_address;

struct endpoint resolver_endpoint(void)
{
    return (struct endpoint){ip_from_v4(RESOLVER_V4), NS_DEFAULTPORT};
}

static const char *name_of(struct in6_addr ip)
{
    if (!ip_is_v4(ip))
        return NULL;
    if (ip_to_v4(ip) == GATEWAY_V4)
        return HOST_ALIAS;
    hash_for_each_match(known, &by_address, hash_number(ip_to_v4(ip)), struct known_name,
                        by_address)
        if (known->v4 == ip_to_v4(ip))
            return known->name;
    return NULL;
}

struct net_request resolver_request(enum net_operation operation, uint64_t id, struct endpoint to)
{
    struct net_request request = {.operation = operation, .id = id, .to = to};

    strcpy(request.name, name_of(to.ip) ?: "");
    return request;
}

/* 0 if there is no address or memory left. */
static uint32_t address_for(const char *name)
{
    size_t len = strlen(name);
    uint64_t hash = hash_bytes(name, len, 0);

    if (strcmp(name, HOST_ALIAS) == 0)
        return GATEWAY_V4;
    hash_for_each_match(known, &by_name, hash, struct known_name, by_name)
        if (strcmp(known->name, name) == 0)
            return known->v4;

    uint32_t v4 = FIRST_NAME_V4 + by_name.count;
    struct known_name *added = v4 < BROADCAST_V4 ? heap_alloc(sizeof *added + len + 1) : NULL;
    if (!added)
        return 0;
    added->v4 = v4;
    memcpy(added->name, name, len + 1);
    hash_insert(&by_name, &added->by_name, hash);
    hash_insert(&by_address, &added->by_address, hash_number(v4));
    return v4;
}

/* Returns an ns_rcode, or a wait. */
static int look_up(const struct dns_query *query, struct dns_record *record)
{
    /* The id tells the queries of one sendmmsg apart. */
    struct net_request request = {.operation = NET_LOOKUP, .id = current_call->progress};

    if (!name_normalise(query->name, strlen(query->name), request.name))
        return ns_r_nxdomain;
    int result = (int)warden_await(
        REQUEST_NET, &(struct warden_exchange){.request = &request, .request_len = sizeof request});
    if (result < 0)
        return call_is_wait(result) ? result : ns_r_nxdomain;
    if (query->type != ns_t_a && query->type != ns_t_any)
        return ns_r_noerror;

    uint32_t v4 = address_for(request.name);
    if (!v4)
        return ns_r_servfail;
    *record = dns_address_record(v4);
    return ns_r_noerror;
}

static int look_up_in_reverse(const struct dns_query *query, struct dns_record *record)
{
    uint32_t v4;
    const char *name = dns_reverse_name(query->name, &v4) ? name_of(ip_from_v4(v4)) : NULL;

    if (!name)
        return ns_r_nxdomain;
    *record = dns_name_record(name);
    return ns_r_noerror;
}

long resolver_answer(const void *message, size_t len, uint8_t answer[DNS_MESSAGE_MAX])
{
    struct dns_query query;
    struct dns_record record = {0};

    int code = dns_parse_query(message, len, &query);
    if (code == DNS_NO_REPLY)
        return 0;
    if (code == ns_r_noerror)
        code = (query.type == ns_t_ptr ? look_up_in_reverse : look_up)(&query, &record);
    return code < 0 ? code
                    : (long)dns_write_reply(&query, code, record.type ? &record : NULL, answer);
}
