/* The resolver's parser: any query gets a reply that fits, and that echoes the same question. */
#include "netstack-shim/outside/dns.h"
#include "helpers/net/rule.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct dns_query query, echo;
    enum dns_code code = dns_parse_query(data, len, &query);
    if (code == DNS_NO_REPLY)
        return 0;

    char name[HOST_NAME_BYTES];
    uint32_t address = 0;
    struct dns_record record = dns_address_record(0);
    if (code == DNS_OK && dns_reverse_name(query.name, &address))
        record = dns_address_record(address);
    else if (code == DNS_OK && name_normalise(query.name, strlen(query.name), name))
        record = dns_name_record(name);

    uint8_t reply[DNS_MESSAGE_MAX];
    size_t reply_len = dns_write_reply(&query, code, code == DNS_OK ? &record : NULL, reply);
    REQUIRE(dns_parse_query(reply, reply_len, &echo) == DNS_NO_REPLY);
    if (code == DNS_OK) {
        reply[2] &= 0x7f; /* the bit that makes it a reply */
        REQUIRE(dns_parse_query(reply, reply_len, &echo) == DNS_OK);
        REQUIRE(echo.id == query.id && echo.type == query.type && !strcmp(echo.name, query.name));
    }
    return 0;
}
