#include "vfs/data/copy.h"

#include <errno.h>
#include <unistd.h>

static int copy_range(int fd, off_t start, off_t end, copy_sink *sink, void *context)
{
    static char bounce[BLOCK_BYTES];

    while (start < end) {
        ssize_t len = pread(fd, bounce, MIN((size_t)(end - start), sizeof bounce), start);

        if (len <= 0)
            return len < 0 ? -errno : 0;

        int error = sink(context, bounce, len, start);

        if (error)
            return error;
        start += len;
    }
    return 0;
}

int descriptor_copy_to(int fd, off_t size, copy_sink *sink, void *context)
{
    int error = 0;

    for (off_t end = 0; !error && end < size;) {
        off_t data = size > (off_t)PAGE_BYTES ? lseek(fd, end, SEEK_DATA) : -1,
              start = MAX(data, end);

        if (data < 0 && size > (off_t)PAGE_BYTES && errno == ENXIO)
            break;
        end = data < 0 ? size : lseek(fd, start, SEEK_HOLE);
        end = end > start ? MIN(end, size) : size;
        error = copy_range(fd, start, end, sink, context);
    }
    return error;
}

static int put_in_blocks(void *blocks, const char *bytes, size_t len, off_t offset)
{
    struct io from = io_local((char *)bytes, len);

    return blocks_write(blocks, &from, offset, len) == (long)len ? 0 : -ENOSPC;
}

int descriptor_copy(int fd, struct blocks *to, off_t size)
{
    int error = descriptor_copy_to(fd, size, put_in_blocks, to);

    if (error)
        blocks_release(to);
    return error;
}

int descriptor_copy_range(int fd, struct blocks *to, off_t start, off_t end)
{
    return copy_range(fd, start, end, put_in_blocks, to);
}
