#include "netstack-shim/dns/dns.h"

#include <arpa/inet.h>
#include <strings.h>

#define TTL_SECONDS 600

int dns_parse_query(const void *message, size_t len, struct dns_query *out)
{
    ns_msg parsed;
    ns_rr question;

    out->name[0] = '\0';
    if (len < sizeof out->header)
        return DNS_NO_REPLY;
    memcpy(&out->header, message, sizeof out->header);
    if (out->header.qr)
        return DNS_NO_REPLY;
    if (out->header.opcode != ns_o_query)
        return ns_r_notimpl;
    if (ns_initparse(message, (int)len, &parsed) || ns_msg_count(parsed, ns_s_qd) != 1 ||
        ns_parserr(&parsed, ns_s_qd, 0, &question))
        return ns_r_formerr;
    strcpy(out->name, ns_rr_name(question));
    out->type = ns_rr_type(question);
    out->class = ns_rr_class(question);
    return out->class == ns_c_in ? ns_r_noerror : ns_r_notimpl;
}

/* Returns its length. */
static size_t put_name(const char *name, uint8_t out[NS_MAXCDNAME])
{
    int len = ns_name_compress(name, out, NS_MAXCDNAME, NULL, NULL);
    return MAX(len, 0);
}

struct dns_record dns_address_record(uint32_t v4)
{
    struct dns_record record = {.type = ns_t_a, .len = sizeof v4};
    ns_put32(v4, record.data);
    return record;
}

struct dns_record dns_name_record(const char *name)
{
    struct dns_record record = {.type = ns_t_ptr};
    record.len = put_name(name, record.data);
    return record;
}

bool dns_reverse_name(const char *name, uint32_t *v4)
{
    const char *suffix = strcasestr(name, ".in-addr.arpa");
    char digits[INET_ADDRSTRLEN] = "";
    struct in_addr reversed;

    if (!suffix || strcasecmp(suffix, ".in-addr.arpa") != 0 ||
        (size_t)(suffix - name) >= sizeof digits)
        return false;
    memcpy(digits, name, suffix - name);
    if (inet_pton(AF_INET, digits, &reversed) != 1)
        return false;
    *v4 = __builtin_bswap32(ntohl(reversed.s_addr));
    return true;
}

size_t dns_write_reply(const struct dns_query *query, ns_rcode code,
                       const struct dns_record *record, uint8_t out[DNS_MESSAGE_MAX])
{
    const HEADER *asked = &query->header;
    const HEADER header = {.id = asked->id,
                           .opcode = asked->opcode,
                           .rd = asked->rd,
                           .qr = 1,
                           .aa = 1,
                           .ra = 1,
                           .rcode = code,
                           .qdcount = htons(query->name[0] != 0),
                           .ancount = htons(record != NULL)};
    uint8_t *at = mempcpy(out, &header, sizeof header);

    if (query->name[0]) {
        at += put_name(query->name, at);
        NS_PUT16(query->type, at);
        NS_PUT16(query->class, at);
    }
    if (record) {
        NS_PUT16(DNS_QUESTION_NAME, at);
        NS_PUT16(record->type, at);
        NS_PUT16(ns_c_in, at);
        NS_PUT32(TTL_SECONDS, at);
        NS_PUT16(record->len, at);
        at = mempcpy(at, record->data, record->len);
    }
    return at - out;
}

size_t dns_add_records(uint8_t *reply, size_t len, size_t max, const struct net_records *records,
                       size_t records_len)
{
    HEADER header;

    memcpy(&header, reply, sizeof header);
    header.tc = len + records_len > max;
    header.ancount = header.tc ? 0 : htons(records->count);
    memcpy(reply, &header, sizeof header);
    if (header.tc)
        return len;
    memcpy(reply + len, records->bytes, records_len);
    return len + records_len;
}
