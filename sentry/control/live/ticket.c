#include "sentry/control/live/ticket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "abi/warden/container.h"
#include "base/heap.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/live/live.h"
#include "sentry/task/task.h"

static const struct launch *defaults;
static struct list tickets;

static int ticket_start(struct ticket *ticket)
{
    return boot_release_program();
}

static const struct {
    const char *op;
    ticket_handler *handle;
    bool anonymous; /* needs no identity, and so works whatever has become of the directory */
} handlers[] = {
    {"exec", ticket_exec, false},     {"signal", ticket_signal, true},
    {"resize", ticket_resize, true},  {"ps", ticket_ps, true},
    {"read", ticket_read, false},     {"write", ticket_write, false},
    {"stat", ticket_stat, false},     {"list", ticket_list, false},
    {"mkdir", ticket_mkdir, false},   {"symlink", ticket_symlink, false},
    {"rename", ticket_rename, false}, {"change", ticket_change, false},
    {"remove", ticket_remove, false}, {CONTAINER_OP_START, ticket_start, true},
};

static void send_reply(uint64_t id, const char *bytes, size_t len, enum live_step step)
{
    static struct live_piece piece;
    size_t sent = 0;

    do {
        size_t part = MIN(len - sent, sizeof piece.bytes);
        if (part)
            memcpy(piece.bytes, bytes + sent, part);
        sent += part;
        piece.step = sent < len ? LIVE_MORE : step;
        warden_tell(REQUEST_LIVE, id, &piece, offsetof(struct live_piece, bytes) + part);
    } while (sent < len);
}

/* Needs no memory, which may be what is wrong. */
static void send_error(uint64_t id, int error)
{
    char field[32];
    send_reply(id, field, (size_t)snprintf(field, sizeof field, "errno=%d", -error) + 1, LIVE_LAST);
}

static void ticket_free(struct ticket *ticket)
{
    for (size_t i = 0; i < ticket->fd_count; i++)
        if (ticket->fds[i] >= 0)
            close(ticket->fds[i]);
    list_remove(&ticket->link);
    text_release(&ticket->request);
    text_release(&ticket->reply);
    heap_free(ticket);
}

void ticket_finish(struct ticket *ticket, int error)
{
    uint64_t id = ticket->id;
    AUTO_TEXT struct text reply = ticket->reply;

    ticket->reply = (struct text){0};
    ticket_free(ticket); /* first, so that the client finds its pipes closed */
    if (error && !fields_get(fields_of(&reply), "errno"))
        send_error(id, error);
    else if (reply.failed)
        send_error(id, -ENOMEM);
    else
        send_reply(id, reply.data, reply.len, LIVE_LAST);
}

int ticket_take_fd(struct ticket *ticket, const char *key)
{
    if (!ticket_text(ticket, key))
        return -ENOENT;
    uint64_t index = (uint64_t)ticket_number(ticket, key, -1);
    int fd = index < ticket->fd_count ? ticket->fds[index] : -1;
    if (fd < 0)
        return -EBADF;
    ticket->fds[index] = -1;
    return fd;
}

static int handle_as_user(struct ticket *ticket, ticket_handler *handle)
{
    struct job_ids no_ids = {0};
    struct caller client = {.ids = &no_ids};
    AUTO_TEXT struct text home = {0};

    caller = &client;
    int error = ticket_assume_identity(ticket, &home) ?: handle(ticket);
    caller = NULL;
    caller_release(&client);
    return error;
}

static int handle(struct ticket *ticket)
{
    if (ticket->request.failed)
        return -ENOMEM;
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (strcmp(ticket_text(ticket, "op") ?: "", handlers[i].op) == 0)
            return handlers[i].anonymous ? handlers[i].handle(ticket)
                                         : handle_as_user(ticket, handlers[i].handle);
    return -EOPNOTSUPP;
}

static void serve(struct ticket *ticket)
{
    int error = handle(ticket);
    if (!ticket->cancel) {
        ticket_finish(ticket, error);
        return;
    }
    send_reply(ticket->id, ticket->reply.data, ticket->reply.failed ? 0 : ticket->reply.len,
               LIVE_INTERIM);
    text_release(&ticket->reply);
    text_release(&ticket->request);
}

static struct ticket *find_ticket(uint64_t id)
{
    list_for_each(ticket, &tickets, struct ticket, link)
        if (ticket->id == id)
            return ticket;
    return NULL;
}

/* Ids only grow, so the later pieces of a ticket that there was no memory for begin no other. */
static struct ticket *begin_ticket(uint64_t id)
{
    static uint64_t newest;

    if (id <= newest)
        return NULL;
    newest = id;
    struct ticket *ticket = heap_new(struct ticket);
    if (!ticket) {
        send_error(id, -ENOMEM);
        return NULL;
    }
    *ticket = (struct ticket){.id = id, .launch = defaults};
    list_prepend(&tickets, &ticket->link);
    return ticket;
}

static void piece_arrived(const struct message_header *header, const void *payload, size_t len,
                          int fd)
{
    const struct live_piece *piece = payload;
    struct ticket *ticket = find_ticket(header->id);

    if (piece->step == LIVE_CANCEL) {
        if (ticket && ticket->cancel)
            ticket->cancel(ticket);
        if (ticket)
            ticket_free(ticket);
        return;
    }
    ticket = ticket ?: begin_ticket(header->id);
    if (!ticket) {
        if (fd >= 0)
            close(fd);
        return;
    }
    len -= offsetof(struct live_piece, bytes);
    text_append(&ticket->request, piece->bytes, len);
    /* The status counts descriptors, so that one lost to a full table keeps its place. */
    if (header->status > 0)
        ticket->fds[ticket->fd_count++] = fd;
    if (piece->step == LIVE_LAST)
        serve(ticket);
}

void live_start(const struct launch *launch)
{
    defaults = launch;
    warden_on_event(EVENT_LIVE, piece_arrived);
    send_reply(0, NULL, 0, LIVE_LAST);
}
