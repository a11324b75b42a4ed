/*
 * A set that finds no room is work that is lost. So when one file system fills, the bytes move on
 * to the next, and after the last of those back into memory.
 */
#include "helpers/commit/share/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/sysinfo.h>

#include "abi/stored/kept.h"
#include "helpers/commit/share/broker.h"

#define FEW_BYTES (2 * MIB) /* in a container, this process's memory counts against the limit */

/* A broken sentry must not fill the host's memory by way of a full disk. */
static bool fits_in_memory(uint64_t size)
{
    struct sysinfo host;

    return size <= FEW_BYTES ||
           (sysinfo(&host) == 0 && size <= (uint64_t)host.totalram * host.mem_unit / 2);
}

static int written(int fd, spool_writer *writer, const void *context)
{
    int error = fd < 0 ? fd : writer(fd, context);

    if (error)
        fd_close_at(&fd);
    return error ?: fd;
}

/* Tries each directory from `*choice` on, and then memory. */
static int make_from(size_t *choice, uint64_t size, spool_writer *writer, const void *context)
{
    while (size > FEW_BYTES && kept_place(*choice)) {
        int fd = written(broker_open_nameless((*choice)++), writer, context);

        if (fd >= 0)
            return fd;
    }
    return fits_in_memory(size) ? written(memfd_holding(NULL, 0), writer, context) : -ENOSPC;
}

int spool_make(uint64_t size, spool_writer *writer, const void *context)
{
    return make_from(&(size_t){0}, size, writer, context);
}

struct addition {
    const struct spool *spool;
    const char *bytes;
    size_t len;
};

static int append(int fd, const struct addition *addition)
{
    errno = ENOSPC; /* what a short write means */
    return write(fd, addition->bytes, addition->len) == (ssize_t)addition->len ? 0 : -errno;
}

static int copy_and_append(int fd, const void *context)
{
    const struct addition *addition = context;
    const struct spool *spool = addition->spool;

    for (off_t at = 0; (uint64_t)at < spool->size;)
        if (sendfile(fd, spool->fd, &at, spool->size - at) <= 0)
            return -errno;
    return append(fd, addition);
}

static bool may_grow_in_place(const struct spool *spool, uint64_t size)
{
    if (spool->fd < 0 || (spool->size <= FEW_BYTES && size > FEW_BYTES))
        return false;
    return kept_place(spool->next_choice) || fits_in_memory(size);
}

long spool_fill(struct spool *spool, int fd)
{
    static char bytes[256 * KIB];
    ssize_t len = read(fd, bytes, sizeof bytes);

    if (len <= 0)
        return len ? -errno : 0;

    struct addition addition = {spool, bytes, len};
    uint64_t size = spool->size + len;

    if (!may_grow_in_place(spool, size) || append(spool->fd, &addition)) {
        int moved = make_from(&spool->next_choice, size, copy_and_append, &addition);

        if (moved < 0)
            return moved;
        fd_close_at(&spool->fd);
        spool->fd = moved;
    }
    spool->size = size;
    return len;
}

int spool_fill_all(struct spool *spool, int fd, uint64_t limit)
{
    long len;

    while ((len = spool_fill(spool, fd)) > 0)
        if (spool->size > limit)
            return -EFBIG;
    return (int)len;
}

void spool_release(struct spool *spool)
{
    fd_close_at(&spool->fd);
    *spool = SPOOL_EMPTY;
}
