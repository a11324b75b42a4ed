#include "netstack-shim/dns/resolver.h"

#include <errno.h>
#include <unistd.h>

#include "abi/net/rule.h"
#include "abi/warden/client.h"
#include "base/account.h"
#include "base/hash.h"
#include "base/heap.h"
#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/core/session.h"

#define QUESTIONS_MAX 1024 /* open at once */

struct known_name {
    struct hash_node by_name, by_address;
    uint32_t v4;
    char name[];
};

struct question {
    struct list link;
    struct resolver_client *client; /* NULL once that has gone */
    struct dns_query query;
    char name[HOST_NAME_BYTES];
    struct warden_query judged;
    struct watch records; /* once it has been judged */
};

struct stream {
    struct session session;
    struct resolver_client client;
};

static struct hash_table by_name, by_address;
static size_t open_questions;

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

/* `record` may be NULL. */
static void reply(struct resolver_client *client, const struct dns_query *query, ns_rcode code,
                  const struct dns_record *record)
{
    uint8_t answer[DNS_MESSAGE_MAX];

    client->answered(client, answer, dns_write_reply(query, code, record, answer));
}

static void reply_in_reverse(struct resolver_client *client, const struct dns_query *query)
{
    uint32_t v4;
    const char *name = dns_reverse_name(query->name, &v4) ? name_of(ip_from_v4(v4)) : NULL;
    struct dns_record record = dns_name_record(name ?: "");

    reply(client, query, name ? ns_r_noerror : ns_r_nxdomain, name ? &record : NULL);
}

static void question_free(struct question *question)
{
    if (question->records.fd >= 0) {
        watch_stop(&question->records);
        close(question->records.fd);
    }
    list_remove(&question->link);
    account_refund(ACCOUNT_HOST_FDS, 1);
    open_questions--;
    heap_free(question);
}

static void on_records(struct watch *watch, unsigned events)
{
    static struct net_records records;
    static uint8_t answer[DNS_MESSAGE_MAX + sizeof records.bytes];
    struct question *question = container_of(watch, struct question, records);
    struct resolver_client *client = question->client;
    ssize_t records_len =
        read(watch->fd, &records, sizeof records) - (ssize_t)offsetof(struct net_records, bytes);
    size_t len = dns_write_reply(&question->query, records_len < 0 ? ns_r_servfail : records.code,
                                 NULL, answer);

    if (records_len > 0)
        len = dns_add_records(answer, len, client->answer_max, &records, records_len);
    question_free(question);
    client->answered(client, answer, len);
}

/* The name is allowed, unless `error` says otherwise, and the host has no records to add. */
static void reply_to(const struct question *question, long error)
{
    const struct dns_query *query = &question->query;
    bool wants_address = !error && (query->type == ns_t_a || query->type == ns_t_any);
    uint32_t v4 = wants_address ? address_for(question->name) : 0;
    struct dns_record record = dns_address_record(v4);

    if (error == -ENOBUFS || (wants_address && !v4))
        reply(question->client, query, ns_r_servfail, NULL);
    else
        reply(question->client, query, error ? ns_r_nxdomain : ns_r_noerror, v4 ? &record : NULL);
}

static void on_judged(struct warden_query *judged, long result, const void *unused, int fd)
{
    struct question *question = container_of(judged, struct question, judged);

    question->records = (struct watch){.fd = fd, .ready = on_records};
    if (question->client && fd >= 0 && watch_set(&question->records, POLLIN) == 0)
        return;
    if (question->client)
        reply_to(question, fd >= 0 ? -ENOBUFS : MIN(result, 0));
    question_free(question);
}

/* Returns an ns_rcode: ns_r_noerror if the answer will follow. */
static int look_up(struct resolver_client *client, const struct dns_query *query)
{
    struct net_request request = {dns_is_fetched(query->type) ? NET_RECORDS : NET_LOOKUP,
                                  .flags = query->type};

    if (!name_normalise(query->name, strlen(query->name), request.name))
        return ns_r_nxdomain;

    struct question *question = open_questions < QUESTIONS_MAX ? heap_new(struct question) : NULL;

    if (!question || !account_charge(ACCOUNT_HOST_FDS, 1)) {
        heap_free(question);
        return ns_r_servfail;
    }
    *question = (struct question){.client = client, .query = *query, .judged.answered = on_judged};
    strcpy(question->name, request.name);
    open_questions++;
    list_append(&client->questions, &question->link);
    warden_query_send(&question->judged, REQUEST_NET, &request, sizeof request, -1);
    return ns_r_noerror;
}

bool resolver_ask(struct resolver_client *client, const void *message, size_t len)
{
    struct dns_query query;
    int code = dns_parse_query(message, len, &query);

    if (code == DNS_NO_REPLY)
        return false;
    if (code == ns_r_noerror && query.type == ns_t_ptr)
        reply_in_reverse(client, &query);
    else if (code != ns_r_noerror || (code = look_up(client, &query)) != ns_r_noerror)
        reply(client, &query, code, NULL);
    return true;
}

/* One that the warden has yet to answer goes on counting, or a guest could flood the warden. */
void resolver_forget(struct resolver_client *client)
{
    list_for_each(question, &client->questions, struct question, link) {
        list_remove(&question->link);
        question->client = NULL;
        if (!question->judged.is_open)
            question_free(question);
    }
}

static void stream_answered(struct resolver_client *client, void *answer, size_t len)
{
    session_reply(&container_of(client, struct stream, client)->session, answer, len);
}

static void stream_serve(struct session *session)
{
    struct resolver_client *client = &container_of(session, struct stream, session)->client;

    client->answered = stream_answered;
    client->answer_max = NS_MAXMSG;
    if (!resolver_ask(client, session->request.data + NS_INT16SZ,
                      session->request.len - NS_INT16SZ))
        session_reply(session, NULL, 0);
}

static void stream_ended(struct session *session)
{
    resolver_forget(&container_of(session, struct stream, session)->client);
}

void resolver_serve_stream(struct socket *socket)
{
    static const struct service service = {sizeof(struct stream), NS_INT16SZ, NS_MAXMSG,
                                           stream_serve, stream_ended};

    session_serve(&service, socket);
}
