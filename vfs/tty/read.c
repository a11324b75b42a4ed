/* Reading a terminal: by the line, or as VMIN and VTIME say. */
#include <errno.h>

#include "base/call.h"
#include "vfs/tty/tty.h"

static size_t settled(const struct tty *tty)
{
    return tty->input.line_start - tty->input.tail;
}

static bool is_eof_mark(const struct tty_input *input, size_t position)
{
    position %= TTY_INPUT_BYTES;
    return input->ends_line[position] && input->bytes[position] == TTY_EOF_MARK;
}

size_t tty_input_count(const struct tty *tty)
{
    size_t count = 0;
    for (size_t at = tty->input.tail; at != tty->input.line_start; at++)
        count += !is_eof_mark(&tty->input, at);
    return count;
}

bool tty_readable(struct tty *tty)
{
    const cc_t *keys = tty->modes.c_cc;
    size_t needed = tty_is_canonical(tty) || keys[VTIME] ? 1 : MAX(keys[VMIN], 1);
    return settled(tty) >= needed ||
           (tty->driver->input_wanted && tty->driver->input_wanted(tty, 0));
}

/* Takes up to one line, and the end-of-file mark if that is all that would be left of it. */
static long take_input(struct tty *tty, struct io *to)
{
    struct tty_input *input = &tty->input;
    unsigned char bytes[TTY_INPUT_BYTES];
    size_t len = 0, at = input->tail;
    bool ended = false;
    for (; !ended && at != input->line_start; at++) {
        if (!is_eof_mark(input, at)) {
            if (len == to->left)
                break;
            bytes[len++] = input->bytes[at % TTY_INPUT_BYTES];
        }
        ended = input->ends_line[at % TTY_INPUT_BYTES];
    }
    long count = len ? io_put(to, bytes, len) : 0;
    input->tail = count == (long)len ? at : input->tail + (size_t)MAX(count, 0);
    tty_process_typed(tty);
    return count;
}

/* Has a non-canonical read with too few bytes waited long enough? If not, sets when it will have.
 */
static bool timer_expired(struct tty *tty)
{
    struct call *call = current_call;
    nanos period = tty->modes.c_cc[VTIME] * (SECOND / 10);
    if (!tty->modes.c_cc[VMIN])
        return !period || call_timed_out(period);
    if (!settled(tty))
        return false;
    if (period)
        call->deadline = tty->input.last_arrival + period;
    return call->interrupted || time_now() >= call->deadline;
}

long tty_read(struct tty *tty, struct io *to, bool nonblocking)
{
    const cc_t *keys = tty->modes.c_cc;
    bool by_line = TTY_LFLAG(tty, ICANON);
    if (!to->left)
        return 0;
    size_t needed = by_line ? 1 : MIN((size_t)MAX(keys[VMIN], 1), to->left);
    int wait = settled(tty) < needed && tty->driver->input_wanted
                   ? tty->driver->input_wanted(tty, to->left - settled(tty))
                   : 0;
    if (wait)
        return wait;
    if (settled(tty) >= needed || (nonblocking && settled(tty)))
        return take_input(tty, to);
    if (by_line || (nonblocking && (keys[VMIN] || keys[VTIME])) || !timer_expired(tty))
        return tty->hung_up ? -EIO : -EAGAIN;
    return take_input(tty, to);
}
