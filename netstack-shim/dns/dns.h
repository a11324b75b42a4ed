/* DNS messages, by libresolv: reading a query, and writing its answer. Pure functions. */
#pragma once

#include <arpa/nameser.h>

#include "abi/warden/net.h"

#define DNS_MESSAGE_MAX 1024 /* holds any question, with an answer that is a name */
#define DNS_NO_REPLY    (-1)

struct dns_query {
    HEADER header;
    uint16_t type, class;
    /* Empty if it could not be read. A dot or a NUL within a label has a backslash. */
    char name[NS_MAXDNAME];
};

/* One answer, to the query's own name. */
struct dns_record {
    uint16_t type;
    size_t len;
    uint8_t data[NS_MAXCDNAME];
};

/* DNS_NO_REPLY, or an ns_rcode. Any but ns_r_noerror is what to reply. */
int dns_parse_query(const void *message, size_t len, struct dns_query *out);

struct dns_record dns_address_record(uint32_t v4);
struct dns_record dns_name_record(const char *name); /* of a normalised name */
/* The IPv4 address that a name under in-addr.arpa stands for. */
bool dns_reverse_name(const char *name, uint32_t *v4);

/* `record` may be NULL. Returns the length of `out`. */
size_t dns_write_reply(const struct dns_query *query, ns_rcode code,
                       const struct dns_record *record, uint8_t out[DNS_MESSAGE_MAX]);
/* Adds them to a reply that has none, or marks it truncated if it would pass `max`. Likewise. */
size_t dns_add_records(uint8_t *reply, size_t len, size_t max, const struct net_records *records,
                       size_t records_len);
