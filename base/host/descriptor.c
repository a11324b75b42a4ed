#include "base/host/descriptor.h"

#include <errno.h>
#include <sys/mman.h>

int memfd_holding(const void *bytes, size_t len)
{
    int fd = memfd_create("bytes", MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    if (!len || pwrite(fd, bytes, len, 0) == (ssize_t)len)
        return fd;
    close(fd);
    return -ENOMEM;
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
