/* Reopens one of the sentry's memfds read-only, so that a mapping of it can never be made writable.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "warden/services/requests.h"
#include "warden/services/stdio.h"

/* The sentry must be able to read the file already: a bare O_PATH handle gains nothing here. */
static bool is_open_memfd(int fd)
{
    struct stat status;
    return fcntl(fd, F_GET_SEALS) >= 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR &&
           fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && !status.st_nlink;
}

void serve_memfd_reader(struct request *request)
{
    link_reply_fd(request,
                  is_open_memfd(request->fd) ? reopen_nonblocking(request->fd, O_RDONLY) : -EBADF);
}
