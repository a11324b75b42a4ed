#include "sentry/control/live/operation.h"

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
#include "sentry/writeback/changes.h"
#include "vfs/core/freeze.h"

static const struct launch *defaults;
static struct list operations;

static int op_start(struct live_op *op)
{
    return boot_release_program();
}

static const struct {
    const char *op;
    op_handler *handle;
    bool anonymous; /* needs no identity, and so works whatever has become of the directory */
} handlers[] = {
    {"exec", op_exec, false},     {"signal", op_signal, true},
    {"resize", op_resize, true},  {"ps", op_ps, true},
    {"read", op_read, false},     {"write", op_write, false},
    {"stat", op_stat, false},     {"list", op_list, false},
    {"mkdir", op_mkdir, false},   {"symlink", op_symlink, false},
    {"rename", op_rename, false}, {"change", op_change, false},
    {"remove", op_remove, false}, {CONTAINER_OP_START, op_start, true},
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

static void op_free(struct live_op *op)
{
    for (size_t i = 0; i < op->fd_count; i++)
        if (op->fds[i] >= 0)
            close(op->fds[i]);
    list_remove(&op->link);
    call_end(&op->call);
    text_release(&op->request);
    text_release(&op->reply);
    heap_free(op);
}

void op_finish(struct live_op *op, int error)
{
    uint64_t id = op->id;
    AUTO_TEXT struct text reply = op->reply;

    op->reply = (struct text){0};
    op_free(op); /* first, so that the client finds its pipes closed */
    if (error && !fields_get(fields_of(&reply), "errno"))
        send_error(id, error);
    else if (reply.failed)
        send_error(id, -ENOMEM);
    else
        send_reply(id, reply.data, reply.len, LIVE_LAST);
}

int op_take_fd(struct live_op *op, const char *key)
{
    uint64_t index = (uint64_t)op_number(op, key, -1);
    int fd = index < op->fd_count ? op->fds[index] : -1;
    if (fd < 0)
        return -EBADF;
    op->fds[index] = -1;
    return fd;
}

static int handle_as_user(struct live_op *op, op_handler *handle)
{
    struct job_ids no_ids = {0};
    struct caller client = {.ids = &no_ids};
    AUTO_TEXT struct text home = {0};

    caller = &client;
    int error = op_assume_identity(op, &home) ?: handle(op);
    caller = NULL;
    caller_release(&client);
    return error;
}

static int handle(struct live_op *op)
{
    if (op->request.failed)
        return -ENOMEM;
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (strcmp(op_text(op, "op") ?: "", handlers[i].op) == 0)
            return handlers[i].anonymous ? handlers[i].handle(op)
                                         : handle_as_user(op, handlers[i].handle);
    return -EOPNOTSUPP;
}

/* A handler cannot be begun again, so all the waiting comes first, and it has no call to park. */
static int serve(struct call *call)
{
    struct live_op *op = container_of(call, struct live_op, call);

    if (filesystems_any_frozen())
        return call_wait_for_thaw();
    if (strcmp(op_text(op, "op") ?: "", "exec") == 0 && call_is_wait(host_check_room()))
        return -EWAIT_UNINTERRUPTIBLE;
    current_call = NULL;

    int error = handle(op);
    if (!op->cancel) {
        op_finish(op, error);
        return -EDONE;
    }
    send_reply(op->id, op->reply.data, op->reply.failed ? 0 : op->reply.len, LIVE_INTERIM);
    text_release(&op->reply);
    text_release(&op->request);
    return 0;
}

static int finish_if_flushed(struct call *call)
{
    struct live_op *op = container_of(call, struct live_op, call);

    if (!changes_are_flushed(op->flush))
        return call_wait_for_thaw();
    op_finish(op, op->error);
    return -EDONE;
}

void op_finish_when_flushed(struct live_op *op, int error)
{
    op->cancel = NULL;
    op->error = error;
    op->flush = changes_flush();
    call_run(&op->call, finish_if_flushed);
}

static struct live_op *find_op(uint64_t id)
{
    list_for_each(op, &operations, struct live_op, link)
        if (op->id == id)
            return op;
    return NULL;
}

/* Ids only grow, so the later pieces of an operation that there was no memory for begin no other.
 */
static struct live_op *begin_op(uint64_t id)
{
    static uint64_t newest;

    if (id <= newest)
        return NULL;
    newest = id;
    struct live_op *op = heap_new(struct live_op);
    if (!op) {
        send_error(id, -ENOMEM);
        return NULL;
    }
    *op = (struct live_op){.id = id, .launch = defaults};
    list_append(&operations, &op->link);
    return op;
}

static void piece_arrived(const struct message_header *header, const void *payload, size_t len,
                          int fd)
{
    const struct live_piece *piece = payload;
    struct live_op *op = find_op(header->id);

    if (piece->step == LIVE_CANCEL) {
        if (op && op->cancel)
            op->cancel(op);
        if (op)
            op_free(op);
        return;
    }
    op = op ?: begin_op(header->id);
    if (!op) {
        if (fd >= 0)
            close(fd);
        return;
    }
    len -= offsetof(struct live_piece, bytes);
    text_append(&op->request, piece->bytes, len);
    /* The status counts descriptors, so that one lost to a full table keeps its place. */
    if (header->status > 0)
        op->fds[op->fd_count++] = fd;
    if (piece->step == LIVE_LAST)
        call_run(&op->call, serve);
}

void live_start(const struct launch *launch)
{
    defaults = launch;
    warden_on_event(EVENT_LIVE, piece_arrived);
    send_reply(0, NULL, 0, LIVE_LAST);
}
