#include "base/host/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/un.h>

int memfd_holding(const void *bytes, size_t len)
{
    int fd = memfd_create("bytes", MFD_CLOEXEC);
    ssize_t written = fd < 0 ? -1 : len ? pwrite(fd, bytes, len, 0) : 0;
    int error = written < 0 ? -errno : -EFBIG;

    if (written == (ssize_t)len)
        return fd;
    fd_close_at(&fd);
    return error;
}

int open_formatted(int flags, const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;

    va_start(args, format);
    int len = vsnprintf(path, sizeof path, format, args);
    va_end(args);
    if (len >= PATH_MAX)
        return -ENAMETOOLONG;

    int fd = open(path, flags | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

int unix_stream_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    strcpy(address.sun_path, path);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int error =
        fd < 0 || connect(fd, &address, sizeof address) || fcntl(fd, F_SETFL, 0) ? -errno : 0;

    if (error)
        fd_close_at(&fd);
    return error ?: fd;
}

bool copy_bytes(int to, int from, uint64_t len)
{
    for (off_t done = 0; (uint64_t)done < len;)
        if (sendfile(to, from, &done, len - done) <= 0)
            return false;
    return true;
}

int read_whole(int fd, size_t limit, struct text *out)
{
    char bytes[16 * KIB];
    ssize_t len;

    for (size_t at = 0; (len = pread(fd, bytes, sizeof bytes, (off_t)at)) > 0; at += len) {
        if ((size_t)len > limit - at)
            return -EMSGSIZE;
        text_append(out, bytes, len);
    }
    return len ? -errno : out->failed ? -ENOMEM : 0;
}

int reopen_nonblocking(int fd, int mode)
{
    return open_formatted(mode | O_NONBLOCK | O_NOCTTY, "/proc/self/fd/%d", fd);
}
