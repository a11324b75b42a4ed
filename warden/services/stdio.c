/* Serves abi/warden/stdio.h. Nothing here gives the sentry access that it did not have. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/warden/stdio.h"
#include "warden/services/requests.h"
#include "warden/services/stdio.h"

static int streams[3];

int reopen_nonblocking(int fd, int mode)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int copy = open(path, mode | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return copy < 0 ? -errno : copy;
}

int reopen_pipe(int fd)
{
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & (O_PATH | O_DIRECT)) || fstat(fd, &status) ||
        !S_ISFIFO(status.st_mode))
        return -EINVAL;
    int copy = reopen_nonblocking(fd, flags & O_ACCMODE);

    /* A named pipe does not tell a new reader of a hang-up that came before it. */
    struct pollfd both[2] = {{.fd = fd}, {.fd = copy}};
    if (copy >= 0 && poll(both, 2, 0) > 0 && both[0].revents != both[1].revents) {
        close(copy);
        return -EPIPE;
    }
    return copy;
}

/* The number stays taken. stderr is never closed, since the warden's own messages go there. */
static int close_stream(int fd)
{
    int null =
        fd == STDIN_FILENO || fd == STDOUT_FILENO ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    if (null < 0)
        return -1;
    int result = dup2(null, fd);
    close(null);
    return result;
}

void serve_stdio(struct request *request)
{
    const struct stdio_request *asked = request->payload;
    if ((request->malformed = asked->op > STDIO_CLOSE || asked->stream > STDERR_FILENO))
        return;
    int fd = streams[asked->stream], number = -1;
    if (asked->op == STDIO_REOPEN) {
        link_reply_fd(request, reopen_pipe(fd));
        return;
    }
    if (asked->op == STDIO_UNREAD)
        ioctl(fd, FIONREAD, &number);
    else if (asked->op == STDIO_CAPACITY)
        number = fcntl(fd, F_GETPIPE_SZ);
    else if (asked->op == STDIO_CLOSE)
        number = close_stream(fd);
    link_reply(request, number < 0 ? -EINVAL : 0, &number, sizeof number, -1);
}

static int start(struct service_setup *setup)
{
    memcpy(streams, setup->stdio, sizeof streams);
    return 0;
}

const struct service stdio_service = {.start = start};
