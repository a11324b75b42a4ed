/* The resolver's parser: any query gets a reply that fits, and that echoes the same question. */
#include "netstack-shim/dns/dns.h"
#include "abi/net/rule.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct dns_query query, echo;
    int code = dns_parse_query(data, len, &query);
    if (code == DNS_NO_REPLY)
        return 0;

    char name[HOST_NAME_BYTES];
    uint32_t address = 0;
    struct dns_record record = dns_address_record(0);
    if (code == ns_r_noerror && dns_reverse_name(query.name, &address))
        record = dns_address_record(address);
    else if (code == ns_r_noerror && name_normalise(query.name, strlen(query.name), name))
        record = dns_name_record(name);

    uint8_t reply[DNS_MESSAGE_MAX];
    size_t reply_len = dns_write_reply(&query, code, code == ns_r_noerror ? &record : NULL, reply);
    REQUIRE(dns_parse_query(reply, reply_len, &echo) == DNS_NO_REPLY);
    if (code == ns_r_noerror) {
        reply[2] &= 0x7f; /* the bit that makes it a reply */
        REQUIRE(dns_parse_query(reply, reply_len, &echo) == ns_r_noerror);
        REQUIRE(echo.header.id == query.header.id && echo.type == query.type &&
                !strcmp(echo.name, query.name));
    }
    return 0;
}
