/* The line discipline's way out: expansion, the cursor's column, and flow control. */
#include <ctype.h>
#include <errno.h>

#include "vfs/core/ready.h"
#include "vfs/tty/tty.h"

#define CHUNK 1024

/* Writes what stands for `c`, at most TAB_WIDTH bytes, and returns the end of it. */
static unsigned char *expand(struct tty *tty, unsigned char c, unsigned char *out)
{
    switch (c) {
    case '\n':
        if (TTY_OFLAG(tty, ONLRET | ONLCR))
            tty->column = 0;
        if (TTY_OFLAG(tty, ONLCR))
            *out++ = '\r';
        tty->line_column = tty->column;
        break;
    case '\r':
        if (TTY_OFLAG(tty, ONOCR) && !tty->column)
            return out;
        if (TTY_OFLAG(tty, OCRNL))
            c = '\n';
        if (c == '\r' || TTY_OFLAG(tty, ONLRET))
            tty->line_column = tty->column = 0;
        break;
    case '\t':
        if (TTY_OFLAG(tty, TABDLY) == XTABS) {
            do
                *out++ = ' ';
            while (++tty->column % TAB_WIDTH);
            return out;
        }
        tty->column += TAB_WIDTH - tty->column % TAB_WIDTH;
        break;
    case '\b':
        tty->column -= tty->column > 0;
        break;
    default:
        if (TTY_OFLAG(tty, OLCUC))
            c = toupper(c);
        tty->column += !iscntrl(c) && !tty_is_continuation(tty, c);
        break;
    }
    *out++ = c;
    return out;
}

/* At most CHUNK bytes. The ring's capacity leaves room for them all, however they expand. */
static int queue_output(struct tty *tty, const unsigned char *bytes, size_t len)
{
    unsigned char expanded[CHUNK * TAB_WIDTH], *end = expanded;
    struct io from = io_local((void *)bytes, len);
    if (TTY_OFLAG(tty, OPOST)) {
        for (size_t i = 0; i < len; i++)
            end = expand(tty, bytes[i], end);
        if (!tty->far_side_expands)
            from = io_local(expanded, (size_t)(end - expanded));
    }
    tty->output.capacity = TTY_OUTPUT_BYTES + sizeof expanded;
    return from.left && ring_write(&tty->output, &from, from.left) < 0 ? -ENOMEM : 0;
}

void tty_echo(struct tty *tty, const void *bytes, size_t len)
{
    if (ring_used(&tty->output) < TTY_OUTPUT_BYTES)
        queue_output(tty, bytes, len);
}

bool tty_writable(struct tty *tty)
{
    return !tty->stopped && !tty->suspended && ring_used(&tty->output) < TTY_OUTPUT_BYTES;
}

long tty_write(struct tty *tty, struct io *from)
{
    unsigned char bytes[CHUNK];
    long total = 0, count = 0;

    for (; from->left && count >= 0; total += MAX(count, 0)) {
        count = tty_writable(tty) ? io_get(from, bytes, sizeof bytes) : -EAGAIN;
        if (count > 0 && queue_output(tty, bytes, (size_t)count)) {
            io_seek(from, from->done - (size_t)count);
            count = -ENOMEM;
        }
    }
    if (total)
        tty->driver->output_queued(tty);
    return total ? total : count;
}

void tty_report(struct tty *tty, unsigned set, unsigned clear)
{
    if (!tty->packet_mode)
        return;
    tty->packet_status = (unsigned char)((tty->packet_status & ~clear) | set);
    wait_wake(&tty->far_queue, READABLE | POLLPRI);
}

void tty_discard_output(struct tty *tty)
{
    ring_consume(&tty->output, ring_used(&tty->output));
    wait_wake(&tty->queue, WRITABLE);
}

void tty_set_flow(struct tty *tty, bool stopped, bool suspended)
{
    bool was_held = tty->stopped || tty->suspended;
    tty->stopped = stopped;
    tty->suspended = suspended;
    if (was_held == (stopped || suspended))
        return;
    tty_report(tty, was_held ? TIOCPKT_START : TIOCPKT_STOP, TIOCPKT_START | TIOCPKT_STOP);
    if (was_held)
        wait_wake(&tty->queue, WRITABLE);
}
