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

#include "base/envelope.h"
#include "base/host/descriptor.h"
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

    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    strcpy(address.sun_path, path);

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address))
        return -errno;
    return envelope_send(fd, &(struct iovec){name, strlen(name)}, 1, master, 0);
}

int console_attach(const char *socket_path, const struct process_spec *process)
{
    struct winsize size = {.ws_row = process->rows, .ws_col = process->columns};
    AUTO_CLOSE int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    int slave = master < 0 || unlockpt(master) ? -1 : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY);

    if (slave < 0 || ioctl(slave, TIOCSWINSZ, &size) || login_tty(slave))
        return complain_errno(-errno, "cannot make a terminal");
    int error = send_master(socket_path, master);
    return error ? complain_errno(error, "--console-socket %s", socket_path) : 0;
}
