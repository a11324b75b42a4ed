/* Modes, sizes and queues. On a master, most requests act on its slave. */
#include <errno.h>
#include <string.h>

#include "base/call.h"
#include "vfs/core/ready.h"
#include "vfs/tty/tty.h"

/* The three layouts that modes come in. `struct termios` is a prefix of `struct termios2`. */
enum layout {
    LAYOUT_TERMIO = sizeof(struct termio),
    LAYOUT_TERMIOS = sizeof(struct termios),
    LAYOUT_TERMIOS2 = sizeof(struct termios2),
};

/* In the order of each layout's three requests. */
enum when {
    AT_ONCE,
    AFTER_DRAIN,
    AFTER_FLUSH,
};

static int get_modes(const struct tty *tty, guest_ptr arg, enum layout layout)
{
    const struct termios2 *modes = &tty->modes;
    if (layout != LAYOUT_TERMIO)
        return copy_out(arg, modes, layout);
    struct termio old;
    memset(&old, 0, sizeof old);
    old.c_iflag = (unsigned short)modes->c_iflag;
    old.c_oflag = (unsigned short)modes->c_oflag;
    old.c_cflag = (unsigned short)modes->c_cflag;
    old.c_lflag = (unsigned short)modes->c_lflag;
    old.c_line = modes->c_line;
    memcpy(old.c_cc, modes->c_cc, sizeof old.c_cc);
    return copy_out(arg, &old, sizeof old);
}

static int read_modes(struct termios2 *modes, guest_ptr arg, enum layout layout)
{
    const tcflag_t high = 0xffff0000;
    struct termio old;
    if (layout != LAYOUT_TERMIO)
        return copy_in(modes, arg, layout);
    if (copy_in(&old, arg, sizeof old))
        return -EFAULT;
    modes->c_iflag = (modes->c_iflag & high) | old.c_iflag;
    modes->c_oflag = (modes->c_oflag & high) | old.c_oflag;
    modes->c_cflag = (modes->c_cflag & high) | old.c_cflag;
    modes->c_lflag = (modes->c_lflag & high) | old.c_lflag;
    modes->c_line = old.c_line;
    memcpy(modes->c_cc, old.c_cc, sizeof old.c_cc);
    return 0;
}

static speed_t baud_rate(tcflag_t code, speed_t other)
{
    static const speed_t rates[] = {
        0,       50,      75,      110,     134,     150,     200,     300,
        600,     1200,    1800,    2400,    4800,    9600,    19200,   38400,
        57600,   115200,  230400,  460800,  500000,  576000,  921600,  1000000,
        1152000, 1500000, 2000000, 2500000, 3000000, 3500000, 4000000,
    };
    if (code == BOTHER)
        return other;
    return rates[code & CBAUDEX ? B38400 + (code & ~CBAUDEX) : code];
}

/* What a master has been given counts as sent; the console's output has yet to reach the host. */
static int drain(struct tty *tty)
{
    return !tty_has_master(tty) && ring_used(&tty->output) ? call_wait(&tty->queue, WRITABLE) : 0;
}

static int set_modes(struct tty *tty, guest_ptr arg, enum layout layout, enum when when)
{
    struct termios2 modes = tty->modes;
    int err = tty_check_foreground(tty, SIGTTOU) ?: read_modes(&modes, arg, layout);
    if (!err && when != AT_ONCE)
        err = drain(tty);
    if (err)
        return err;
    if (when == AFTER_FLUSH)
        tty_flush_input(tty);

    tcflag_t input_code = modes.c_cflag >> IBSHIFT & CBAUD;
    modes.c_ospeed = baud_rate(modes.c_cflag & CBAUD, modes.c_ospeed);
    modes.c_ispeed = input_code ? baud_rate(input_code, modes.c_ispeed) : modes.c_ospeed;
    modes.c_cflag = (modes.c_cflag & ~(CSIZE | PARENB)) | CS8 | CREAD;
    tty_set_modes(tty, &modes);
    return 0;
}

static int flush(struct tty *tty, bool master, uint64_t queues)
{
    if (queues > TCIOFLUSH)
        return -EINVAL;
    if (master && queues != TCOFLUSH)
        tty_discard_output(tty);
    if (!master && queues != TCOFLUSH)
        tty_flush_input(tty);
    if (!master && queues != TCIFLUSH)
        tty_report(tty, TIOCPKT_FLUSHWRITE, 0);
    return 0;
}

static int control_flow(struct tty *tty, bool master, uint64_t action)
{
    if (action > TCION)
        return -EINVAL;
    if (master)
        return 0;
    if (action == TCOOFF || action == TCOON) {
        tty_set_flow(tty, tty->stopped && action == TCOOFF, action == TCOOFF);
        return 0;
    }
    const cc_t *key = &tty->modes.c_cc[action == TCIOFF ? VSTOP : VSTART];
    tty_echo(tty, key, *key != 0);
    tty->driver->output_queued(tty);
    return 0;
}

static long line_ioctl(struct tty *tty, bool master, unsigned request, guest_ptr arg)
{
    int discipline, err = master ? 0 : tty_check_foreground(tty, SIGTTOU);
    if (err)
        return err;
    switch (request) {
    case TCFLSH:
        return flush(tty, master, arg.raw);
    case TCXONC:
        return control_flow(tty, master, arg.raw);
    case TIOCSETD:
        if (copy_in(&discipline, arg, sizeof discipline))
            return -EFAULT;
        return discipline == N_TTY ? 0 : -EINVAL;
    default: /* a break, which a pseudo-terminal has no way to send */
        return drain(tty);
    }
}

long tty_ioctl(struct tty *tty, struct file *file, unsigned request, guest_ptr arg)
{
    struct winsize size;

    switch (request) {
    case TCGETA:
        return get_modes(tty, arg, LAYOUT_TERMIO);
    case TCGETS:
        return get_modes(tty, arg, LAYOUT_TERMIOS);
    case TCGETS2:
        return get_modes(tty, arg, LAYOUT_TERMIOS2);
    case TCSETA ... TCSETAF:
        return set_modes(tty, arg, LAYOUT_TERMIO, request - TCSETA);
    case TCSETS ... TCSETSF:
        return set_modes(tty, arg, LAYOUT_TERMIOS, request - TCSETS);
    case TCSETS2 ... TCSETSF2:
        return set_modes(tty, arg, LAYOUT_TERMIOS2, request - TCSETS2);
    case TIOCGWINSZ:
        return copy_out(arg, (struct winsize[]){tty_tell_size(tty)}, sizeof tty->size);
    case TIOCSWINSZ:
        if (copy_in(&size, arg, sizeof size))
            return -EFAULT;
        tty_resize(tty, size);
        return 0;
    case TCFLSH:
    case TCXONC:
    case TIOCSETD:
    case TCSBRK:
    case TCSBRKP:
    case TIOCSBRK:
    case TIOCCBRK:
        return line_ioctl(tty, is_master(file), request, arg);
    case TIOCOUTQ:
        return copy_out_int(arg, 0);
    case TIOCGETD:
        return copy_out_int(arg, N_TTY);
    case TIOCGDEV:
        return copy_out_int(arg, (int)tty->inode.rdev);
    case TIOCEXCL:
    case TIOCNXCL:
        tty->exclusive = request == TIOCEXCL;
        return 0;
    case TIOCGEXCL:
        return copy_out_int(arg, tty->exclusive);
    case TIOCGSOFTCAR:
        return copy_out_int(arg, !!(tty->modes.c_cflag & CLOCAL));
    case TIOCGLCKTRMIOS:
        return copy_out(arg, &(struct termios){0}, sizeof(struct termios));
    case TIOCSTI: /* as with dev.tty.legacy_tiocsti = 0 */
        return -EIO;
    case TIOCSLCKTRMIOS:
    case TIOCCONS:
    case TIOCVHANGUP:
        return -EPERM;
    default:
        return tty_job_ioctl(tty, file, request, arg);
    }
}
