#include "vfs/stream/output.h"

#include <errno.h>

bool output_held;
static uint64_t allowance = UINT64_MAX;
static void (*on_excess)(void);

void stdio_limit_output(uint64_t bytes, void (*exceeded)(void))
{
    allowance = bytes;
    on_excess = exceeded;
}

long output_write(struct host_stream *stream, struct io *from, off_t *pos)
{
    size_t excess = from->left - MIN(from->left, allowance);
    from->left -= excess;
    long count = allowance || !excess ? host_stream_write(stream, from, pos) : -EPIPE;
    from->left += excess;
    allowance -= (uint64_t)MAX(count, 0);
    if (excess && !allowance && on_excess)
        TAKE(on_excess)();
    return count;
}
