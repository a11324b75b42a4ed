#include "vfs/overlay/underlay.h"

#include <errno.h>
#include <unistd.h>

#include "vfs/data/copy.h"
#include "vfs/stream/host_io.h"

bool underlay_set(struct underlay *under, struct host_file *file, off_t len)
{
    struct host_file *held = host_hold(file);

    if (held)
        *under = (struct underlay){held, len};
    return held;
}

void underlay_cut(struct underlay *under, off_t len)
{
    under->len = MIN(under->len, len);
    if (!under->len)
        host_put(TAKE(under->file));
}

off_t underlay_skip(const struct underlay *under, const struct blocks *blocks, off_t offset)
{
    const struct block *next = offset < under->len ? blocks_from(blocks, offset) : NULL;

    return MAX(offset, next ? MIN((off_t)next->start, under->len) : under->len);
}

/* What the host has cut off meanwhile reads as zeroes. */
static long read_host(const struct underlay *under, struct io *to, off_t offset, size_t len)
{
    return host_file_read(host_descriptor(under->file), to, &offset, len) ?: io_put_zeroes(to, len);
}

long underlay_read(const struct underlay *under, const struct blocks *blocks, struct io *to,
                   off_t offset, size_t len)
{
    off_t at = offset, end = offset + (off_t)len;

    while (at < end) {
        off_t supplied = MIN(underlay_skip(under, blocks, at), end) - at;
        off_t stop = at < under->len ? MIN((off_t)align_up(at + 1, BLOCK_BYTES), end) : end;
        long moved =
            supplied ? read_host(under, to, at, supplied) : blocks_read(blocks, to, at, stop - at);

        if (moved <= 0)
            return at > offset ? at - offset : moved;
        at += moved;
    }
    return (long)len;
}

int underlay_fill(const struct underlay *under, struct blocks *blocks, off_t start, off_t end)
{
    for (off_t at = (off_t)align_down(start, BLOCK_BYTES); at < MIN(end, under->len);
         at += BLOCK_BYTES) {
        off_t stop = MIN(at + (off_t)BLOCK_BYTES, under->len);
        int error = blocks_at(blocks, at)
                        ? 0
                        : descriptor_copy_range(host_descriptor(under->file), blocks, at, stop);

        if (error) {
            blocks_cut(blocks, at, at + BLOCK_BYTES);
            return error;
        }
    }
    return 0;
}

int underlay_absorb(struct underlay *under, struct blocks *blocks)
{
    for (off_t at = 0; at < under->len; at = (off_t)align_up(at + 1, BLOCK_BYTES)) {
        off_t data = lseek(host_descriptor(under->file), at, SEEK_DATA);

        if (data < 0 && errno == ENXIO)
            break;
        at = MAX(at, data);

        int error = underlay_fill(under, blocks, at, at + 1);

        if (error)
            return error;
    }
    underlay_cut(under, 0);
    return 0;
}
