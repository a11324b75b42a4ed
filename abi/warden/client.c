#include "abi/warden/client.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/call.h"
#include "base/envelope.h"
#include "base/heap.h"
#include "base/loop.h"

static event_handler *handlers[EVENT_TYPE_COUNT];
static struct hash_table open_queries;          /* by their ids */
static const struct warden_query *last_awaited; /* by warden_query_wait */

/* Nothing may go on without the warden, and its end takes the guests with it. */
static _Noreturn void warden_gone(void)
{
    _exit(1);
}

static void send_request(struct message_header header, const void *payload, size_t len, int fd)
{
    struct iovec parts[] = {{&header, sizeof header}, {(void *)payload, len}};
    if (envelope_send(SENTRY_FD_REQUESTS, parts, ARRAY_SIZE(parts), fd, 0) < 0)
        warden_gone();
}

/* Returns the payload's length, or -EAGAIN. */
static long receive(int socket, struct message_header *header, void *payload, size_t size, int *fd,
                    int flags)
{
    struct iovec parts[] = {{header, sizeof *header}, {payload, size}};
    long len = envelope_receive(socket, parts, ARRAY_SIZE(parts), fd, flags);
    if (len == -EAGAIN)
        return len;
    if (len < (long)sizeof *header)
        warden_gone();
    return len - (long)sizeof *header;
}

static void take_event(bool only_replies)
{
    static _Alignas(16) char payload[MESSAGE_PAYLOAD_MAX];
    struct message_header header;
    int fd;
    long len = receive(SENTRY_FD_EVENTS, &header, payload, sizeof payload, &fd,
                       only_replies ? 0 : MSG_DONTWAIT);
    if (len < 0)
        return;
    if (header.type < EVENT_TYPE_COUNT && handlers[header.type] &&
        (!only_replies || header.type == EVENT_REPLY))
        handlers[header.type](&header, payload, len, fd);
    else if (fd >= 0)
        close(fd);
}

static void event_arrived(struct watch *watch, unsigned events)
{
    take_event(false);
}

void warden_query_wait(const struct warden_query *query)
{
    last_awaited = query;
    while (query->is_open)
        take_event(true);
}

static void reply_arrived(const struct message_header *header, const void *payload, size_t len,
                          int fd)
{
    struct hash_node *node = hash_find(&open_queries, header->id, NULL);
    struct warden_query *query = node ? container_of(node, struct warden_query, by_id) : NULL;
    bool wanted = query && (!last_awaited || query->type == last_awaited->type);

    if (fd >= 0 && (!wanted || header->status < 0)) {
        close(fd);
        fd = -1;
    }
    if (!wanted)
        return;

    warden_query_cancel(query);
    query->answered(query, header->status < 0 ? header->status : (long)len, payload, fd);
}

void warden_query_send(struct warden_query *query, enum request_type type, const void *payload,
                       size_t len, int fd)
{
    static uint64_t last_id = REPLY_AS_EVENT;

    query->type = type;
    query->is_open = true;
    hash_insert(&open_queries, &query->by_id, ++last_id);
    send_request((struct message_header){.type = type, .id = last_id}, payload, len, fd);
}

void warden_query_cancel(struct warden_query *query)
{
    if (query->is_open)
        hash_remove(&open_queries, &query->by_id);
    query->is_open = false;
}

/* Closes `fd`, which is -1 if there was no room for it. */
static int take_contents(int fd, struct text *out)
{
    char piece[8192];
    ssize_t count;

    if (fd < 0)
        return -ENFILE;
    for (off_t at = 0; !out->failed && (count = pread(fd, piece, sizeof piece, at)) > 0;
         at += count)
        text_append(out, piece, count);
    close(fd);
    return out->failed ? -ENOMEM : 0;
}

/* A call's request, and once it has come, the reply. */
struct awaited {
    struct call_note note;
    struct warden_query query;
    struct call *call;
    long result;
    int fd;
    bool wants_text; /* which is charged, as a descriptor that the call kept would not be */
    struct text text;
    size_t reply_size;
    char reply[];
};

static void awaited_answered(struct warden_query *query, long result, const void *reply, int fd)
{
    struct awaited *awaited = container_of(query, struct awaited, query);

    awaited->result = MIN(result, (long)awaited->reply_size);
    if (awaited->wants_text && result >= 0)
        awaited->result = take_contents(fd, &awaited->text);
    else
        awaited->fd = fd;
    memcpy(awaited->reply, reply, MAX(awaited->result, 0));
    if (--awaited->call->questions == 0)
        call_wake(awaited->call);
}

static void awaited_drop(struct call_note *note)
{
    struct awaited *awaited = container_of(note, struct awaited, note);

    awaited->call->questions -= awaited->query.is_open;
    warden_query_cancel(&awaited->query);
    if (awaited->fd >= 0)
        close(awaited->fd);
    text_release(&awaited->text);
    heap_free(awaited);
}

long warden_await(enum request_type type, const struct warden_exchange *exchange)
{
    uint64_t key = hash_bytes(exchange->request, exchange->request_len,
                              exchange->subject * REQUEST_TYPE_COUNT + type);
    struct call_note *note = call_find_note(key);
    struct awaited *awaited = note ? container_of(note, struct awaited, note)
                                   : heap_alloc(sizeof *awaited + exchange->reply_size);

    if (!awaited)
        return -ENOMEM;
    if (!note) {
        *awaited = (struct awaited){.note = {.key = key, .drop = awaited_drop},
                                    .query.answered = awaited_answered,
                                    .call = current_call,
                                    .fd = -1,
                                    .wants_text = exchange->reply_text,
                                    .reply_size = exchange->reply_size};
        call_since();
        call_add_note(&awaited->note);
        current_call->questions++;
        warden_query_send(&awaited->query, type, exchange->request, exchange->request_len,
                          exchange->request_fd ? *exchange->request_fd : -1);
    }
    if (awaited->query.is_open)
        return -EWAIT_UNINTERRUPTIBLE;
    if (awaited->result > 0)
        memcpy(exchange->reply, awaited->reply, awaited->result);
    if (exchange->reply_fd) {
        *exchange->reply_fd = awaited->fd;
        awaited->fd = -1;
    }
    if (exchange->reply_text && awaited->text.len)
        text_append(exchange->reply_text, awaited->text.data, awaited->text.len);
    long result = awaited->result;
    if (exchange->once) {
        list_remove(&awaited->note.link);
        awaited_drop(&awaited->note);
    }
    return result;
}

int warden_link_init(void)
{
    static struct watch events = {.fd = SENTRY_FD_EVENTS, .ready = event_arrived};
    handlers[EVENT_REPLY] = reply_arrived;
    return watch_set(&events, EPOLLIN);
}

void warden_on_event(enum event_type type, event_handler *handler)
{
    handlers[type] = handler;
}

void warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len)
{
    send_request((struct message_header){.type = type, .id = id}, payload, len, -1);
}

long warden_ask(enum request_type type, const struct warden_exchange *exchange)
{
    struct message_header header = {.type = type, .id = REPLY_AWAITED};
    int fd;
    send_request(header, exchange->request, exchange->request_len,
                 exchange->request_fd ? *exchange->request_fd : -1);
    long len = receive(SENTRY_FD_REQUESTS, &header, exchange->reply, exchange->reply_size, &fd, 0);
    if (exchange->reply_text && header.status >= 0)
        return take_contents(fd, exchange->reply_text);
    if (fd >= 0 && (header.status < 0 || !exchange->reply_fd)) {
        close(fd);
        fd = -1;
    }
    if (exchange->reply_fd)
        *exchange->reply_fd = fd;
    return header.status < 0 ? header.status : len;
}

int warden_read_proc(struct proc_file_request request, unsigned reading, struct text *out)
{
    struct warden_exchange exchange = {
        .request = &request, .request_len = sizeof request, .reply_text = out, .subject = reading};
    long result = (current_call ? warden_await : warden_ask)(REQUEST_PROC_FILE, &exchange);

    if (call_is_wait(result))
        current_call->lacks_answer = true;
    return out->failed ? -ENOMEM : (int)result;
}

void warden_notice(const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    size_t len = vsnprintf(line, sizeof line, format, args);
    va_end(args);
    warden_tell(REQUEST_NOTICE, 0, line, MIN(len, sizeof line - 1));
}
