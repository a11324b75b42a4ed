#include "vfs/io/io.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/uio.h>

#include "base/heap.h"
#include "base/random.h"

struct io io_local(void *buffer, size_t len)
{
    return (struct io){.left = len, .local = buffer, .one.len = len};
}

struct io io_guest(guest_ptr buffer, size_t len)
{
    len = MIN(len, IO_MAX_BYTES);
    return (struct io){.left = len, .one = {.base = buffer, .len = len}};
}

int io_guest_vector(struct io *io, guest_ptr vector, size_t count)
{
    *io = (struct io){0};
    if (count > UIO_MAXIOV)
        return -EINVAL;
    AUTO_FREE struct io_segment *many = NULL;
    if (count > 1 && !(many = heap_alloc_array(count, sizeof *many)))
        return -ENOMEM;
    struct io_segment *segments = many ?: &io->one;
    if (copy_in(segments, vector, count * sizeof *segments))
        return -EFAULT;

    for (size_t i = 0; i < count; i++) {
        if (segments[i].len > SSIZE_MAX)
            return -EINVAL;
    }
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (!guest_range_valid(segments[i].base, MIN(segments[i].len, IO_MAX_BYTES)))
            return -EFAULT;
        segments[i].len = MIN(segments[i].len, IO_MAX_BYTES - total);
        total += segments[i].len;
    }
    io->left = total;
    io->many = TAKE(many);
    return 0;
}

void io_release(struct io *io)
{
    heap_free(TAKE(io->many));
}

/* The segment that holds the cursor. Bytes must be left. */
static const struct io_segment *current_segment(struct io *io)
{
    if (!io->many)
        return &io->one;
    while (io->offset == io->many[io->index].len) {
        io->index++;
        io->offset = 0;
    }
    return &io->many[io->index];
}

static void advance(struct io *io, size_t count)
{
    io->offset += count;
    io->done += count;
    io->left -= count;
}

static long transfer(struct io *io, char *bytes, size_t len, bool putting)
{
    len = MIN(len, io->left);
    if (io->local && len) {
        char *at = io->local + io->offset;
        memcpy(putting ? at : bytes, putting ? bytes : at, len);
        advance(io, len);
        return (long)len;
    }

    size_t moved = 0;
    while (moved < len) {
        const struct io_segment *segment = current_segment(io);
        guest_ptr at = guest_offset(segment->base, io->offset);
        size_t want = MIN(len - moved, segment->len - io->offset);
        size_t count = putting ? copy_out_some(at, bytes + moved, want)
                               : copy_in_some(bytes + moved, at, want);
        advance(io, count);
        moved += count;
        if (count < want)
            return moved ? (long)moved : -EFAULT;
    }
    return (long)moved;
}

long io_put(struct io *io, const void *src, size_t len)
{
    return transfer(io, (char *)src, len, true);
}

long io_get(struct io *io, void *dst, size_t len)
{
    return transfer(io, dst, len, false);
}

const void *io_take_local(struct io *io, size_t len)
{
    if (!io->local || len > io->left)
        return NULL;
    const char *bytes = io->local + io->offset;
    advance(io, len);
    return bytes;
}

const void *io_mirrored(const struct io *io)
{
    return io->local || io->many ? NULL
                                 : guest_mirrored(guest_offset(io->one.base, io->offset), io->left);
}

long io_put_zeroes(struct io *io, size_t len)
{
    static char zeroes[64 * 1024]; /* not const, so that it takes no room in the executable */
    long moved = 0, count = 0;
    while ((size_t)moved < len && (count = io_put(io, zeroes, MIN(len - moved, sizeof zeroes))) > 0)
        moved += count;
    return moved ?: count;
}

long io_put_random(struct io *io)
{
    char bytes[4 * PAGE_BYTES];
    long total = 0, count = 0;
    for (; io->left && count >= 0; total += MAX(count, 0)) {
        random_fill(bytes, MIN(io->left, sizeof bytes));
        count = io_put(io, bytes, sizeof bytes);
    }
    return total ?: count;
}

void io_seek(struct io *io, size_t done)
{
    if (done < io->done) {
        io->left += io->done;
        io->done = io->index = io->offset = 0;
    }
    while (io->done < done && io->left) {
        const struct io_segment *segment = current_segment(io);
        advance(io, MIN(MIN(done - io->done, io->left), segment->len - io->offset));
    }
}
