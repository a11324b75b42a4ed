#include "cmd/live/client.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/address.h"

#define ERRNO_MAX 4095

struct live_call live_call_new(const char *sandbox, const char *op)
{
    struct live_call call = {.sandbox = sandbox, .socket = -1};

    fields_add_number(&call.request, "cordon", LIVE_VERSION);
    fields_add(&call.request, "op", op);
    return call;
}

void live_call_release(struct live_call *call)
{
    fd_close_at(&call->socket);
    text_release(&call->request);
    text_release(&call->received);
}

void live_pass(struct live_call *call, const char *key, int fd)
{
    size_t index = 0;

    while (index < call->fd_count && call->fds[index] != fd)
        index++;
    call->fds[index] = fd;
    call->fd_count = MAX(call->fd_count, index + 1);
    fields_add_number(&call->request, key, (int64_t)index);
}

int live_send(struct live_call *call)
{
    size_t fd_bytes = call->fd_count * sizeof(int);
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof call->fds)];
    } control = {{CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS}};
    /* The NUL after a text is the empty field that ends the message. */
    struct iovec rest = {call->request.data, call->request.len + 1};
    struct msghdr message = {
        .msg_iov = &rest,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = fd_bytes ? CMSG_SPACE(fd_bytes) : 0,
    };

    if (call->request.failed || rest.iov_len > LIVE_REQUEST_MAX)
        return call->request.failed ? -ENOMEM : -E2BIG;
    if ((call->socket = address_connect(call->sandbox)) < 0)
        return call->socket;
    memcpy(CMSG_DATA(&control.header), call->fds, fd_bytes);
    while (rest.iov_len) {
        ssize_t count = TEMP_FAILURE_RETRY(sendmsg(call->socket, &message, MSG_NOSIGNAL));
        if (count < 0)
            return errno == EPIPE || errno == ECONNRESET ? -ESHUTDOWN : -errno;
        rest = (struct iovec){(char *)rest.iov_base + count, rest.iov_len - (size_t)count};
        message.msg_controllen = 0;
    }
    return 0;
}

static long next_length(const struct live_call *call, size_t searched)
{
    size_t len = call->received.len - call->consumed;
    return len ? fields_message_length(call->received.data + call->consumed, len, searched) : -1;
}

bool live_reply_waits(const struct live_call *call)
{
    return next_length(call, 0) >= 0;
}

int live_receive(struct live_call *call)
{
    char bytes[16 * KIB];
    long len;

    call->reply = (struct fields){0};
    if (call->consumed == call->received.len)
        call->consumed = call->received.len = 0;
    for (size_t searched = 0; (len = next_length(call, searched)) < 0;) {
        searched = call->received.len - call->consumed;
        ssize_t count = TEMP_FAILURE_RETRY(read(call->socket, bytes, sizeof bytes));
        if (count <= 0)
            return count == 0 || errno == ECONNRESET ? -ESHUTDOWN : -errno;
        text_append(&call->received, bytes, (size_t)count);
        if (call->received.failed)
            return -ENOMEM;
    }
    call->reply = (struct fields){call->received.data + call->consumed, (size_t)len};
    call->consumed += (size_t)len + 1;

    int64_t error = fields_number(call->reply, "errno", 0);
    return error >= 0 && error <= ERRNO_MAX ? (int)-error : -EBADMSG;
}

int live_ask(struct live_call *call)
{
    return live_send(call) ?: live_receive(call);
}

int live_transfer(struct live_call *call, const char *key)
{
    bool inward = strcmp(key, "stdin") == 0;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    fcntl(ends[0], F_SETPIPE_SZ, LIVE_PIPE_BYTES);
    live_pass(call, key, ends[!inward]);
    int error = live_ask(call);
    close(ends[!inward]);
    if (error)
        close(ends[inward]);
    return error ?: ends[inward];
}

const char *live_explain(const struct live_call *call, int error)
{
    static char text[PATH_MAX];
    const char *message = fields_get(call->reply, "message");

    if (message)
        return message;
    if (error == -ECONNREFUSED)
        snprintf(text, sizeof text, "there is no sandbox %s; see cordon ls", call->sandbox);
    else if (error == -ESHUTDOWN)
        snprintf(text, sizeof text, "the sandbox %s has ended", call->sandbox);
    else if (call->socket < 0 && error != -E2BIG)
        snprintf(text, sizeof text, "cannot reach %s in %s: %s", call->sandbox, address_directory(),
                 strerror(-error));
    else
        return strerror(-error);
    return text;
}

int live_complain(const struct live_call *call, int error)
{
    int64_t ended = error == -ESHUTDOWN ? fields_number(call->reply, "exit", -1) : -1;
    /* A sandbox that was stopped has killed whatever it ran. */
    int status = ended < 0 ? STATUS_FAILED : (uint8_t)ended ?: STATUS_KILLED;

    return complain(status, "%s", live_explain(call, error));
}

int live_complain_of_exec(const struct live_call *call, int error)
{
    const char *name = fields_get(fields_of(&call->request), "arg");

    if (!fields_get(call->reply, "errno") || fields_get(call->reply, "message") ||
        error == -ESHUTDOWN)
        return live_complain(call, error);
    if (error == -ENOENT || error == -ENOTDIR)
        return complain(STATUS_NOT_FOUND, "%s: not found in the sandbox, or its interpreter is not",
                        name);
    return complain(STATUS_CANNOT_EXECUTE, "%s: cannot execute: %s", name, strerror(-error));
}
