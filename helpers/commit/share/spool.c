/*
 * A set that finds no room is work that is lost. So when one file system fills, the bytes move on
 * to the next, and after the last of those back into memory.
 */
#include "helpers/commit/share/spool.h"

#include <sys/sendfile.h>
#include <sys/sysinfo.h>

#include "abi/stored/kept.h"
#include "helpers/commit/share/broker.h"

/* A broken sentry must not fill the host's memory by way of a full disk. */
static bool fits_in_memory(uint64_t size)
{
    struct sysinfo host;

    return size <= FEW_BYTES ||
           (sysinfo(&host) == 0 && size <= (uint64_t)host.totalram * host.mem_unit / 2);
}

bool spool_next(struct spool *spool)
{
    fd_close_at(&spool->fd);
    while (spool->size > FEW_BYTES && kept_place(spool->next_choice))
        if ((spool->fd = broker_open_nameless(spool->next_choice++)) >= 0)
            return true;
    spool->fd = !spool->in_memory && fits_in_memory(spool->size) ? memfd_holding(NULL, 0) : -1;
    spool->in_memory = true;
    return spool->fd >= 0;
}

static int append(int fd, const char *bytes, size_t len)
{
    errno = ENOSPC; /* what a short write means */
    return write(fd, bytes, len) == (ssize_t)len ? 0 : -errno;
}

int spool_copy(int fd, const struct spool *spool)
{
    for (off_t at = 0; (uint64_t)at < spool->size;)
        if (sendfile(fd, spool->fd, &at, spool->size - at) <= 0)
            return -errno;
    return 0;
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

    struct spool moved = {.fd = -1, spool->size + len, spool->next_choice};

    if (may_grow_in_place(spool, moved.size) && append(spool->fd, bytes, len) == 0) {
        spool->size += len;
        return len;
    }
    for (int error = -ENOSPC; error;
         error = spool_copy(moved.fd, spool) ?: append(moved.fd, bytes, len))
        if (!spool_next(&moved))
            return error;
    spool_release(spool);
    *spool = moved;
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
