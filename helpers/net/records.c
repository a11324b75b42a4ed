#include "helpers/net/records.h"

#include <errno.h>
#include <netdb.h>
#include <resolv.h>

#include "base/host/descriptor.h"
#include "helpers/net/budget.h"
#include "helpers/net/check.h"
#include "helpers/net/lookup.h"

#define SERVICE_MAX 15 /* RFC 6335 */

struct query {
    uint32_t type;
    int fd;
};

/* A name in a record is written out in full, since what it pointed to is left behind. */
static bool add_record(struct net_records *records, size_t *len, ns_msg *message,
                       const ns_rr *found)
{
    size_t fixed = found->type == ns_t_mx    ? NS_INT16SZ
                   : found->type == ns_t_srv ? 3 * NS_INT16SZ
                                             : found->rdlength;
    uint8_t target[NS_MAXCDNAME] = {0}, *at = records->bytes + *len;
    size_t target_len = 0;

    if (found->type != ns_t_txt) {
        if (found->rdlength <= fixed ||
            ns_name_unpack(ns_msg_base(*message), ns_msg_end(*message), found->rdata + fixed,
                           target, sizeof target) < 0)
            return false;
        while (target[target_len])
            target_len += 1 + target[target_len];
        target_len++;
    }
    if (*len + NS_INT16SZ + NS_RRFIXEDSZ + fixed + target_len > sizeof records->bytes)
        return false;
    NS_PUT16(DNS_QUESTION_NAME, at);
    NS_PUT16(found->type, at);
    NS_PUT16(ns_c_in, at);
    NS_PUT32(found->ttl, at);
    NS_PUT16(fixed + target_len, at);
    at = mempcpy(mempcpy(at, found->rdata, fixed), target, target_len);
    *len = at - records->bytes;
    records->count++;
    return true;
}

/* Returns an ns_rcode. Aliases and addresses are left out: the guest's are its own. */
static int ask_host(const char *name, uint32_t type, struct net_records *records, size_t *len)
{
    uint8_t answer[NS_MAXMSG];
    int answer_len = res_query(name, ns_c_in, (int)type, answer, sizeof answer);
    ns_msg message;
    ns_rr found;

    if (answer_len < 0)
        return h_errno == NO_DATA          ? ns_r_noerror
               : h_errno == HOST_NOT_FOUND ? ns_r_nxdomain
                                           : ns_r_servfail;
    if (ns_initparse(answer, MIN(answer_len, NS_MAXMSG), &message))
        return ns_r_servfail;
    for (int i = 0; i < ns_msg_count(message, ns_s_an); i++)
        if (ns_parserr(&message, ns_s_an, i, &found) ||
            (found.type == type && !add_record(records, len, &message, &found)))
            return ns_r_servfail;
    return ns_r_noerror;
}

static void answer(void *context, const char *name)
{
    const struct query *query = context;
    struct net_records records = {0};
    size_t len = 0;

    if ((records.code = ask_host(name, query->type, &records, &len)))
        records.count = len = 0;
    send(query->fd, &records, offsetof(struct net_records, bytes) + len, MSG_NOSIGNAL);
}

static void release(void *context, const struct addresses *none)
{
    struct query *query = context;

    fd_close_at(&query->fd);
    free(query);
    slot_give_back();
}

/* The name after "_service._tcp." or "_service._udp.", or NULL. */
static const char *domain_of_service(const char *name)
{
    const char *rest = strchrnul(name, '.');
    bool has_protocol = strncmp(rest, "._tcp.", 6) == 0 || strncmp(rest, "._udp.", 6) == 0;

    return *name == '_' && rest - name <= 1 + SERVICE_MAX && has_protocol ? rest + 6 : NULL;
}

/* Unlike other look-ups this one leaves the host, so --ask-net does not let it pass. */
static int check(const struct attempt *attempt, uint32_t type)
{
    const char *domain = type == ns_t_srv ? domain_of_service(attempt->name) : NULL;
    struct attempt judged = *attempt;

    if (domain && policy_judge(&rules, attempt).kind == VERDICT_NO_RULE)
        strcpy(judged.name, domain);
    return check_rules(&judged) ?: check_rate(attempt) ?: check_record(attempt);
}

static bool is_pinned(const char *name)
{
    for (size_t i = 0; i < rules.pin_count; i++)
        if (strcmp(rules.pins[i].name, name) == 0)
            return true;
    return false;
}

int records_start(const struct attempt *attempt, uint32_t type, int *fd)
{
    int ends[2], error = dns_is_fetched(type) ? check(attempt, type) : -EINVAL;

    if (error || is_pinned(attempt->name))
        return error;

    struct query *query = malloc(sizeof *query);

    if (!query || !slot_take()) {
        free(query);
        return -ENOBUFS;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        ends[0] = ends[1] = -1;
    *query = (struct query){type, ends[0]};
    *fd = ends[1];
    if (ends[0] < 0 || !lookup_run(attempt->name, answer, release, query))
        release(query, NULL);
    return ends[0] < 0 ? -ENOBUFS : 0;
}
