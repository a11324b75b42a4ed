#include "vfs/pipe/splice.h"

#include <errno.h>
#include <unistd.h>

#include "vfs/core/inode.h"
#include "vfs/dev/stdio.h"
#include "vfs/pipe/pipe.h"

/* The lock protects it. */
static char chunk[64 * KIB];

bool splice_is_pipe(const struct file *file)
{
    return S_ISFIFO(file_inode(file)->mode);
}

static long fetch(struct splice *splice, size_t len)
{
    struct io to = io_local(chunk, len);
    if (is_pipe(splice->in))
        return pipe_peek(splice->in, &to);
    if (is_stdio_stream(splice->in))
        return stdio_peek(splice->in, &to);
    return file_read(splice->in, &to, splice->in_pos);
}

/* Of the bytes that were fetched, only `used` have gone. */
static void settle(struct splice *splice, size_t fetched, size_t used)
{
    struct file *in = splice->in;
    off_t unused = (off_t)(fetched - used);
    if (is_pipe(in) || is_stdio_stream(in)) {
        if (used && !splice->keep)
            (is_pipe(in) ? pipe_consume : stdio_consume)(in, used);
    } else if (splice->in_pos) {
        *splice->in_pos -= unused;
    } else if (unused && in->ops->seek) {
        file_set_pos(in, in->ops->seek(in, file_pos(in), -unused, SEEK_CUR));
    }
}

/* Sets `whole` if there may be more to move at once. */
static long move_chunk(struct splice *splice, size_t len, bool *whole)
{
    len = MIN(len, sizeof chunk);
    splice->stalled = splice->out;
    if (is_pipe(splice->out)) {
        long room = pipe_room(splice->out);
        if (room < 0)
            return room;
        len = MIN(len, (size_t)room);
    }
    long fetched = fetch(splice, len);
    if (fetched <= 0) {
        splice->stalled = splice->in;
        return fetched;
    }
    struct io from = io_local(chunk, (size_t)fetched);
    long written = file_write(splice->out, &from, splice->out_pos);
    settle(splice, (size_t)fetched, (size_t)MAX(written, 0));
    *whole = written == (long)len;
    return written;
}

long splice_move(struct splice *splice, size_t len)
{
    bool can_take_back =
        is_pipe(splice->in) || is_stdio_stream(splice->in) || splice->in->ops->seek;
    if (!can_take_back && !is_pipe(splice->out))
        return -EINVAL;
    size_t total = 0;
    for (bool whole = true; whole && total < len;) {
        long count = move_chunk(splice, len - total, &whole);
        if (count <= 0)
            return total ? (long)total : count;
        total += (size_t)count;
        whole &= !splice->keep;
    }
    return (long)total;
}
