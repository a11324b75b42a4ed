#include "helpers/http/exchange/exchange.h"

#include <stdio.h>

#include "abi/net/reason.h"
#include "helpers/http/secrets/scrub.h"
#include "helpers/http/secrets/vault.h"
#include "helpers/net/warden.h"

#define QUESTION_IDS ((uint64_t)1 << 63) /* apart from those of connections */

static struct list asking;

bool exchange_is(const struct exchange *exchange, const char *method)
{
    return strcmp(exchange->judgement.subject.method, method) == 0;
}

static void refuse(struct exchange *exchange, int status, const char *reason)
{
    struct message *response = &exchange->response;
    AUTO_TEXT struct text line = {0};
    char number[24];

    text_printf(&line, "cordon refused this request: %s\n", reason);
    exchange->state = EXCHANGE_REFUSED;
    head_release(&exchange->request.head);
    message_release(response);
    sprintf(number, "%d", status);
    head_add(&response->head, ":status", number);
    head_add(&response->head, "content-type", "text/plain");
    sprintf(number, "%zu", line.len);
    head_add(&response->head, "content-length", number);
    body_add(&response->body, line.data, exchange_is(exchange, "HEAD") ? 0 : line.len);
    body_end(&response->body);
}

static void refuse_by_verdict(struct exchange *exchange)
{
    const struct attempt *subject = &exchange->judgement.subject;
    struct verdict verdict = exchange->judgement.verdict;
    const char *denial = verdict.kind == VERDICT_DENIED ? rules.deny[verdict.rule].text : NULL;

    check_refuse(subject, verdict);
    refuse(exchange, verdict.kind == VERDICT_FAULT ? faults[verdict.rule].status : 403,
           verdict_reason(subject, verdict, denial).text);
}

void exchange_fail(struct exchange *exchange, enum fault fault)
{
    struct judgement *judgement = &exchange->judgement;

    if (exchange->state == EXCHANGE_NEW)
        judgement->subject = exchange->origin->attempt;
    judgement->verdict = (struct verdict){VERDICT_FAULT, fault};
    refuse_by_verdict(exchange);
}

/* A server may store any other header, publish it, or send back a part of it. */
static bool is_for_credentials(const char *name)
{
    static const char *const names[] = {"*authorization*",
                                        "*authentication*",
                                        "*auth",
                                        "*auth[-_]*",
                                        "*key*",
                                        "*token*",
                                        "*secret*",
                                        "*password*",
                                        "*credential*",
                                        "*session*",
                                        "*jwt*",
                                        "*-api",
                                        "cookie",
                                        "sec-websocket-protocol",
                                        NULL};
    static const char *const lookalikes[] = {"*idempoten*",          "*[-_]meta[-_]*",
                                             "*[-_]encryption[-_]*", "*keyword*",
                                             "sec-websocket-key*",   NULL};

    return name_is_among(name, names) && !name_is_among(name, lookalikes);
}

static uint64_t reveal_secrets(struct head *request, uint64_t allowed)
{
    struct head revealed = {0};
    uint64_t all = 0;

    head_for_each(name, request)
    {
        AUTO_TEXT struct text value = {0};
        uint64_t used = vault_reveal(field_value(name), allowed, &value);

        used = used && is_for_credentials(name) ? used : 0;
        head_add(&revealed, name, used && !value.failed ? value.data : field_value(name));
        revealed.text.failed |= value.failed;
        all |= used;
    }
    revealed.text.failed |= head_failed(request);
    head_release(request);
    *request = revealed;
    return all;
}

/* A response must come in a form that can be searched, whether or not this request has a secret. */
static void ask_for_plain_text(struct exchange *exchange)
{
    struct head *request = &exchange->request.head;

    head_set(request, "accept-encoding", "identity");
    head_set(request, "accept-charset", NULL);
    head_set(request, "connect-accept-encoding", NULL);
    head_set(request, "grpc-accept-encoding", NULL);
    head_set(request, "sec-websocket-extensions", NULL);
    head_set(request, "te", head_lists(request, "te", "trailers") ? "trailers" : NULL);
    range_widen(&exchange->range, request);
}

static bool is_rpc(const struct head *head)
{
    static const char *const types[] = {"application/grpc", "application/grpc-web",
                                        "application/grpc*+*", "application/connect+*", NULL};
    const char *type = head_get(head, "content-type");

    return type && name_is_among(type, types) && !strcasestr(type, "-text");
}

static void allow(struct exchange *exchange)
{
    struct attempt *subject = &exchange->judgement.subject;
    uint64_t secrets = exchange->origin->secrets;

    exchange->state = EXCHANGE_ALLOWED;
    if (secrets) {
        exchange->is_rpc = exchange_is(exchange, "POST") && is_rpc(&exchange->request.head);
        ask_for_plain_text(exchange);
        subject->secrets = reveal_secrets(&exchange->request.head, secrets);
    }
    if (head_failed(&exchange->request.head))
        exchange_fail(exchange, FAULT_LARGE_HEAD);
    else if ((exchange->judgement.is_watched || exchange_is(exchange, "CONNECT")) &&
             check_record(subject))
        refuse(exchange, 403, "the audit log cannot be written");
}

static int call_about(const struct exchange *exchange, enum net_call call)
{
    struct net_report report = {exchange->judgement.subject, .connection = exchange->question};

    return warden_call(call, &report, sizeof report);
}

void exchange_begin(struct exchange *exchange)
{
    static uint64_t last_question = QUESTION_IDS;

    judge_request(exchange->origin, &exchange->request.head, &exchange->judgement);
    exchange->state = EXCHANGE_ASKING;
    exchange->question = ++last_question;
    if (exchange->judgement.verdict.kind == VERDICT_ALLOWED)
        allow(exchange);
    else if (net_settings.asking && exchange->judgement.may_ask && !call_about(exchange, CALL_ASK))
        list_append(&asking, &exchange->asking);
    else
        refuse_by_verdict(exchange);
}

void exchange_answered(const struct net_report *question, int error)
{
    list_for_each(exchange, &asking, struct exchange, asking) {
        if (exchange->question != question->connection)
            continue;
        list_remove(&exchange->asking);
        if (error)
            refuse(exchange, 403, "it was not approved");
        else
            allow(exchange);
        return timer_arm(exchange->wake, 0);
    }
}

/* Some servers answer in whichever the request names, such as UTF-16 or EBCDIC. */
static bool has_foreign_charset(const char *type)
{
    static const char *const like_ascii[] = {
        "utf-8", "utf8*", "*ascii", "iso*8859*", "latin*", "windows-*", "cp125?", "koi8*",
        "gb*",   "big5*", "euc*",   "shift?jis", "binary", "",          NULL};
    const char *at = strcasestr(type, "charset=");
    char charset[24];

    if (!at)
        return false;
    at += strlen("charset=");
    at += strspn(at, "\"' ");
    snprintf(charset, sizeof charset, "%.*s", (int)strcspn(at, "\"';, "), at);
    return !name_is_among(charset, like_ascii);
}

static bool is_encoded(const struct head *response)
{
    static const char *const encodings[] = {"content-encoding", "connect-content-encoding",
                                            "grpc-encoding", NULL};

    head_for_each(name, response) if (name_is_among(name, encodings) && *field_value(name) &&
                                      strcasecmp(field_value(name), "identity") != 0) return true;
    return has_foreign_charset(head_get(response, "content-type") ?: "");
}

static void scrub_head(struct head *head)
{
    scrub(head->text.data, head->text.len, 0, false);
}

void exchange_respond(struct exchange *exchange, bool has_body)
{
    struct message *response = &exchange->response;
    const char *status = head_get(&response->head, ":status");

    if (!status)
        return exchange_fail(exchange, FAULT_RESPONSE);
    if (!exchange->origin->secrets)
        return;

    bool is_partial = strcmp(status, "206") == 0;

    head_set(&response->head, "alt-svc", NULL); /* no secret would be put in there */
    if ((has_body && is_encoded(&response->head)) ||
        head_get(&response->head, "sec-websocket-extensions") ||
        (is_partial && !range_narrow(&exchange->range, response)) || head_failed(&response->head))
        return exchange_fail(exchange, FAULT_ENCODED);
    scrub_head(&response->head);
    response->body.is_scrubbed = true;
    response->body.is_rpc = exchange->is_rpc && is_rpc(&response->head);
}

void exchange_end(struct exchange *exchange)
{
    if (exchange->origin->secrets)
        scrub_head(&exchange->response.trailers);
    body_end(&exchange->response.body);
}

void exchange_release(struct exchange *exchange)
{
    if (list_linked(&exchange->asking))
        call_about(exchange, CALL_WITHDRAW);
    list_remove(&exchange->asking);
    message_release(&exchange->request);
    message_release(&exchange->response);
    *exchange = (struct exchange){exchange->origin, .wake = exchange->wake};
}
