/* A name server's answer: the guest gets a message that parses, with only the type it asked for. */
#include <unistd.h>

#include "helpers/net/check.h"
#include "helpers/net/lookup.h"
#include "helpers/net/records.h"
#include "netstack-shim/dns/dns.h"
#include "tests/fuzz/world.h"

static const uint8_t *input;
static size_t input_len;

int __wrap_res_query(const char *name, int class, int type, uint8_t *answer, int size)
{
    memcpy(answer, input, MIN(input_len, (size_t)size));
    return (int)input_len;
}

/* With no thread. NULL makes the caller release its query. */
struct lookup *__wrap_lookup_run(const char *name, lookup_job *job, lookup_done *done,
                                 void *context)
{
    job(context, name);
    return NULL;
}

bool __wrap_slot_take(void)
{
    return true;
}

static void ask(ns_type type)
{
    static struct net_records records;
    static uint8_t reply[DNS_MESSAGE_MAX + sizeof records.bytes];
    const struct dns_query query = {.name = "far.test", .type = type, .class = ns_c_in};
    int fd = -1;

    REQUIRE(records_start(&(struct attempt){ATTEMPT_LOOKUP, .name = "far.test"}, type, &fd) == 0);

    ssize_t records_len =
        read(fd, &records, sizeof records) - (ssize_t)offsetof(struct net_records, bytes);

    REQUIRE(records_len >= 0 && close(fd) == 0);

    size_t len = dns_write_reply(&query, records.code, NULL, reply);
    ns_msg message;
    ns_rr found;

    len = dns_add_records(reply, len, NS_MAXMSG, &records, records_len);
    REQUIRE(ns_initparse(reply, (int)len, &message) == 0);
    for (int i = 0; i < records.count; i++) {
        REQUIRE(ns_parserr(&message, ns_s_an, i, &found) == 0 && found.type == type);
        if (type == ns_t_txt)
            continue;

        /* The name is whole: it can be read with nothing else to point to. */
        const uint8_t *name = found.rdata + (type == ns_t_mx ? 1 : 3) * NS_INT16SZ;
        const uint8_t *end = found.rdata + found.rdlength;
        uint8_t unpacked[NS_MAXCDNAME];

        REQUIRE(ns_name_unpack(name, end, name, unpacked, sizeof unpacked) == end - name);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    static struct rule any = {.kind = RULE_PUBLIC};

    input = data;
    input_len = len;
    world_begin();
    rules = (struct policy){.allow = &any, .allow_count = 1};
    ask(ns_t_mx);
    ask(ns_t_srv);
    ask(ns_t_txt);
    world_end();
    return 0;
}
