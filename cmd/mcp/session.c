#include "cmd/mcp/session.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/host/signals.h"
#include "base/text.h"

#define LINE_MAX_BYTES (64 * MIB)
#define QUEUE_MAX      256 /* past this, stdin waits */
#define DRAINS_MAX     256
#define META(name)     "io.modelcontextprotocol/" name

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* Revisions up to 2025 agree on one in `initialize`. Later ones name it in every request. */
static const char agreed_versions[][11] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
static const char stateless_version[] = "2026-07-28";

static json_t *tool_list, *queue, *current;
static const char *guidance;
static bool cancelled, cancellation_told, input_ended, skipping_line;
static volatile sig_atomic_t leaving;
static sigset_t waiting_mask;
static struct text line;

static struct drain {
    int pipe;
    void (*hear)(const char *bytes, size_t len);
} drains[DRAINS_MAX];
static size_t drain_count;

static void send_message(json_t *id, const char *key, json_t *value)
{
    json_auto_t *message = json_pack("{sssO?so}", "jsonrpc", "2.0", "id", id, key, value);

    if (json_dumpf(message, stdout, JSON_COMPACT) || puts("") < 0 || fflush(stdout))
        leaving = true;
}

static void send_error(json_t *request, int code, const char *why, json_t *data)
{
    json_t *id = json_object_get(request, "id");

    send_message(json_is_string(id) || json_is_number(id) ? id : NULL, "error",
                 json_pack("{sisssO*}", "code", code, "message", why, "data", data));
}

static json_t *parameter(json_t *request, const char *name)
{
    return json_object_get(json_object_get(request, "params"), name);
}

/* NULL in the revisions that agree on one. */
static const char *named_version(json_t *request)
{
    return json_string_value(json_object_get(parameter(request, "_meta"), META("protocolVersion")));
}

static json_t *identity(void)
{
    return json_pack("{ssss}", "name", "cordon", "version", CORDON_VERSION);
}

static void send_result(json_t *request, json_t *result)
{
    if (named_version(request))
        json_object_update_new(result, json_pack("{sss{so}}", "resultType", "complete", "_meta",
                                                 META("serverInfo"), identity()));
    send_message(json_object_get(request, "id"), "result", result);
}

static json_t *cacheable(json_t *request, json_t *result)
{
    if (named_version(request))
        json_object_update_new(result, json_pack("{siss}", "ttlMs", 0, "cacheScope", "private"));
    return result;
}

static json_t *introduction(const char *key, json_t *versions)
{
    return json_pack("{sos{s{}}soss}", key, versions, "capabilities", "tools", "serverInfo",
                     identity(), "instructions", guidance);
}

static json_t *agree_version(json_t *request)
{
    const char *wanted = json_string_value(parameter(request, "protocolVersion")) ?: "";

    for (size_t i = 0; i < ARRAY_SIZE(agreed_versions); i++)
        if (strcmp(wanted, agreed_versions[i]) == 0)
            return json_string(wanted);
    return json_string(agreed_versions[0]);
}

static void serve_request(json_t *request, const char *method)
{
    const char *version = named_version(request);

    if (version && strcmp(version, stateless_version) != 0) {
        json_auto_t *data =
            json_pack("{s[s]ss}", "supported", stateless_version, "requested", version);
        send_error(request, RPC_UNSUPPORTED_VERSION, "unsupported protocol version", data);
    } else if (strcmp(method, "tools/call") == 0) {
        json_array_append(queue, request);
    } else if (strcmp(method, "tools/list") == 0) {
        send_result(request, cacheable(request, json_pack("{sO}", "tools", tool_list)));
    } else if (strcmp(method, "initialize") == 0) {
        send_result(request, introduction("protocolVersion", agree_version(request)));
    } else if (strcmp(method, "server/discover") == 0) {
        json_t *versions = json_pack("[s]", stateless_version);
        send_result(request, cacheable(request, introduction("supportedVersions", versions)));
    } else if (strcmp(method, "ping") == 0) {
        send_result(request, json_object());
    } else {
        send_error(request, RPC_NO_METHOD, "there is no such method", NULL);
    }
}

static void cancel(const json_t *id)
{
    cancelled |= json_equal(id, json_object_get(current, "id"));
    for (size_t i = json_array_size(queue); i--;)
        if (json_equal(id, json_object_get(json_array_get(queue, i), "id")))
            json_array_remove(queue, i);
}

static void serve_line(void)
{
    json_error_t error;

    if (!line.len || strspn(line.data, " \t\r") == line.len)
        return;
    json_auto_t *message =
        json_loadb(line.data, line.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    const char *method = json_string_value(json_object_get(message, "method"));
    json_t *id = json_object_get(message, "id");

    if (!message) {
        json_auto_t *detail = json_string(error.text); /* NULL if it quotes bad bytes */
        send_error(NULL, RPC_PARSE_ERROR, "a line is not JSON in UTF-8", detail);
    } else if (method && (json_is_string(id) || json_is_number(id))) {
        serve_request(message, method);
    } else if (method && !id) {
        if (strcmp(method, "notifications/cancelled") == 0)
            cancel(parameter(message, "requestId"));
    } else if (!json_object_get(message, "result") && !json_object_get(message, "error")) {
        send_error(message, RPC_INVALID_REQUEST, "a request is one object, with a method", NULL);
    }
}

static void add_to_line(const char *bytes, size_t len, bool ends)
{
    if (!skipping_line)
        text_append(&line, bytes, len);
    if (line.len > LINE_MAX_BYTES || line.failed) {
        send_error(NULL, RPC_INVALID_REQUEST, "a message may hold 64 MiB at most", NULL);
        text_release(&line);
        skipping_line = true;
    }
    if (ends) {
        serve_line();
        text_release(&line);
        skipping_line = false;
    }
}

static void read_input(void)
{
    static char block[64 * KIB];
    ssize_t count = read(STDIN_FILENO, block, sizeof block);

    if (count == 0 || (count < 0 && errno != EAGAIN)) {
        add_to_line("", 0, true);
        input_ended = true;
    }
    for (const char *at = block, *end = block + MAX(count, 0); at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        add_to_line(at, (size_t)((newline ?: end) - at), newline);
        at = newline ? newline + 1 : end;
    }
}

void session_drain(int pipe, void (*hear)(const char *bytes, size_t len))
{
    if (drain_count < DRAINS_MAX)
        drains[drain_count++] = (struct drain){pipe, hear};
    else
        close(pipe);
}

/* May move the last drain to its place. */
static void read_drain(struct drain *drain)
{
    static char block[64 * KIB];
    ssize_t count = read(drain->pipe, block, sizeof block);

    if (count > 0 && drain->hear)
        drain->hear(block, (size_t)count);
    if (count == 0) {
        close(drain->pipe);
        *drain = drains[--drain_count];
    }
}

void session_drain_now(void)
{
    for (size_t i = drain_count; i--;)
        read_drain(&drains[i]);
}

int session_wait(struct pollfd *watched, size_t count, nanos deadline)
{
    struct pollfd all[SESSION_WATCH_MAX + 1 + DRAINS_MAX], *input = &all[count];
    bool listening = !input_ended && json_array_size(queue) < QUEUE_MAX;
    nanos left = deadline - time_now();

    if (leaving || (cancelled && !cancellation_told)) {
        cancelled = cancellation_told = true;
        return -ECANCELED;
    }
    if (left <= 0)
        return -ETIME;
    for (size_t i = 0; i < count; i++)
        all[i] = (struct pollfd){watched[i].fd, watched[i].events, 0};
    *input = (struct pollfd){listening ? STDIN_FILENO : -1, POLLIN, 0};
    for (size_t i = 0; i < drain_count; i++)
        input[1 + i] = (struct pollfd){drains[i].pipe, POLLIN, 0};

    struct timespec patience = nanos_to_timespec(left);
    ppoll(all, count + 1 + drain_count, deadline == NEVER ? NULL : &patience, &waiting_mask);
    for (size_t i = 0; i < count; i++)
        watched[i].revents = all[i].revents;
    for (size_t i = drain_count; i--;)
        if (input[1 + i].revents)
            read_drain(&drains[i]);
    if (input->revents)
        read_input();
    return 0;
}

json_t *session_next_call(void)
{
    while (!leaving && !json_array_size(queue))
        if (input_ended || session_wait(NULL, 0, NEVER))
            return NULL;
    if (leaving)
        return NULL;
    current = json_incref(json_array_get(queue, 0));
    json_array_remove(queue, 0);
    return json_object_get(current, "params") ?: json_null();
}

static void end_call(void)
{
    json_decref(TAKE(current));
    cancelled = cancellation_told = false;
}

void session_answer(json_t *result)
{
    if (cancelled)
        json_decref(result);
    else
        send_result(current, result);
    end_call();
}

void session_refuse(const char *why)
{
    send_error(current, RPC_INVALID_PARAMS, why, NULL);
    end_call();
}

static void leave(int signal)
{
    leaving = true;
}

void session_start(json_t *tools, const char *instructions)
{
    static char buffer[64 * KIB];
    sigset_t endings = SIGNAL_SET(ENDING_SIGNALS);

    tool_list = tools;
    guidance = instructions;
    queue = json_array();
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &endings, &waiting_mask);
    signals_catch(endings, leave, SA_RESTART);
}
