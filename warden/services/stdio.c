/* Serves abi/warden/stdio.h, and reopens memfds. Nothing here gives the sentry access that it did
 * not have. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "abi/warden/stdio.h"
#include "base/host/descriptor.h"
#include "warden/services/plan.h"
#include "warden/services/services.h"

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
    AUTO_CLOSE int null =
        fd == STDIN_FILENO || fd == STDOUT_FILENO ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    return null < 0 ? -1 : dup2(null, fd);
}

void serve_stdio(struct request *request)
{
    const struct stdio_request *asked = request->payload;
    if ((request->malformed = asked->op > STDIO_CLOSE || asked->stream > STDERR_FILENO))
        return;
    int fd = plan.stdio[asked->stream], number = -1;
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

/* The sentry must be able to read the file already: a bare O_PATH handle gains nothing here. */
static bool is_nameless(int fd)
{
    struct stat status;
    return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR && fstat(fd, &status) == 0 &&
           S_ISREG(status.st_mode) && !status.st_nlink;
}

/* Read-only, so that a mapping of it can never be made writable. */
void serve_memfd_reader(struct request *request)
{
    link_reply_fd(request,
                  is_nameless(request->fd) ? reopen_nonblocking(request->fd, O_RDONLY) : -EBADF);
}
