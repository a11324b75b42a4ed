#include "cmd/oci/console.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <utmp.h>

#include "base/host/message.h"

int console_check(const struct invocation *given, const struct process_spec *process, bool detached)
{
    if (given->console_socket && (!process->terminal || !detached))
        return complain(-EINVAL, "--console-socket is only for a detached process with a terminal");
    if (process->terminal && detached && !given->console_socket)
        return complain(-EINVAL, "a detached process with a terminal needs --console-socket");
    return 0;
}

static int send_master(const char *path, int master)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char name[] = "/dev/ptmx";
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof master)];
    } control = {{CMSG_LEN(sizeof master), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {
        .msg_iov = &(struct iovec){name, strlen(name)},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };

    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    strcpy(address.sun_path, path);
    memcpy(CMSG_DATA(&control.header), &master, sizeof master);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool failed = fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) ||
                  sendmsg(fd, &message, MSG_NOSIGNAL) < 0;
    int error = failed ? -errno : 0;
    close(fd);
    return error;
}

int console_attach(const char *socket_path, const struct process_spec *process)
{
    struct winsize size = {.ws_row = process->rows, .ws_col = process->columns};
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    int slave = master < 0 || unlockpt(master) ? -1 : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY);

    if (slave < 0 || ioctl(slave, TIOCSWINSZ, &size) || login_tty(slave))
        return complain_errno(-errno, "cannot make a terminal");
    int error = send_master(socket_path, master);
    close(master);
    return error ? complain_errno(error, "--console-socket %s", socket_path) : 0;
}
