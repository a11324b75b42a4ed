#include "netstack-shim/outside/resolver.h"

#include <errno.h>

#include "base/hash.h"
#include "base/heap.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/netstack.h"
#include "netstack-shim/outside/outside.h"

#define RESOLVER_V4   0x7f00000b /* as in Docker */
#define RESOLVER_TEXT "127.0.0.11"
#define RESOLVER_PORT 53

struct known_name {
    struct hash_node by_name, by_address;
    uint32_t v4;
    char name[];
};

static struct hash_table by_name, by_address;

struct endpoint resolver_endpoint(void)
{
    return (struct endpoint){ip_from_v4(RESOLVER_V4), RESOLVER_PORT};
}

void netstack_resolv_conf(struct text *out)
{
    text_printf(out, "nameserver " RESOLVER_TEXT "\nsearch .\n");
}

void netstack_hosts(struct text *out, const char *hostname)
{
    text_printf(out,
                "127.0.0.1\tlocalhost\n"
                "127.0.1.1\t%s\n"
                "::1\tlocalhost ip6-localhost ip6-loopback\n",
                hostname);
}

const char *resolver_name_of(struct in6_addr ip)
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

static enum dns_code look_up(const struct dns_query *query, struct dns_record *record)
{
    struct net_request request = {.operation = NET_LOOKUP};
    char name[HOST_NAME_BYTES] = "";

    strcpy(request.name, query->name);
    if (outside_ask(&request, sizeof request, name, sizeof name - 1, NULL) < 0)
        return DNS_NO_SUCH_NAME;
    if (query->type != DNS_TYPE_A && query->type != DNS_TYPE_ANY)
        return DNS_OK;

    uint32_t v4 = address_for(name);
    if (!v4)
        return DNS_SERVER_FAILURE;
    *record = dns_address_record(v4);
    return DNS_OK;
}

static enum dns_code look_up_in_reverse(const struct dns_query *query, struct dns_record *record)
{
    uint32_t v4;
    const char *name = dns_reverse_name(query->name, &v4) ? resolver_name_of(ip_from_v4(v4)) : NULL;

    if (!name)
        return DNS_NO_SUCH_NAME;
    *record = dns_name_record(name);
    return DNS_OK;
}

size_t resolver_answer(const void *message, size_t len, uint8_t answer[DNS_MESSAGE_MAX])
{
    struct dns_query query;
    struct dns_record record = {0};

    enum dns_code code = dns_parse_query(message, len, &query);
    if (code == DNS_NO_REPLY)
        return 0;
    if (code == DNS_OK)
        code = query.type == DNS_TYPE_PTR ? look_up_in_reverse(&query, &record)
                                          : look_up(&query, &record);
    return dns_write_reply(&query, code, record.type ? &record : NULL, answer);
}
