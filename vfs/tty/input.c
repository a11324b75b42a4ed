/* The line discipline's way in: special keys, line editing and echo. */
#include <ctype.h>
#include <string.h>

#include "vfs/core/ready.h"
#include "vfs/tty/tty.h"

#define CONTROL(c) ((c) ^ 0x40)

static unsigned char input_at(const struct tty *tty, size_t position)
{
    return tty->input.bytes[position % TTY_INPUT_BYTES];
}

static void append(struct tty *tty, unsigned char c, bool ends_line)
{
    struct tty_input *input = &tty->input;
    if (tty_input_room(tty) + ends_line <= 0)
        return;
    input->bytes[input->head % TTY_INPUT_BYTES] = c;
    input->ends_line[input->head % TTY_INPUT_BYTES] = ends_line;
    input->head++;
    if (ends_line || !tty_is_canonical(tty))
        input->line_start = input->head;
}

/* A key that is set to 0 is disabled. */
static bool is_key(const struct tty *tty, int key, unsigned char c)
{
    return c && c == tty->modes.c_cc[key];
}

static bool is_extended_key(const struct tty *tty, int key, unsigned char c)
{
    return TTY_LFLAG(tty, IEXTEN) && is_key(tty, key, c);
}

static void echo_text(struct tty *tty, const char *text)
{
    tty_echo(tty, text, strlen(text));
}

static unsigned echo_width(const struct tty *tty, unsigned char c)
{
    if (iscntrl(c))
        return TTY_LFLAG(tty, ECHOCTL) ? 2 : 0;
    return !tty_is_continuation(tty, c);
}

static void echo_key(struct tty *tty, unsigned char c)
{
    if (c != '\t' && echo_width(tty, c) == 2)
        tty_echo(tty, (unsigned char[]){'^', CONTROL(c)}, 2);
    else
        tty_echo(tty, &c, 1);
}

/* ECHOPRT shows erased text between \ and /. */
static void finish_erasing(struct tty *tty)
{
    if (tty->input.erasing)
        echo_text(tty, "/");
    tty->input.erasing = false;
}

/* How many columns a tab took that came at the end of the line. */
static unsigned tab_width(const struct tty *tty)
{
    unsigned columns = 0;
    size_t at = tty->input.head;
    for (; at != tty->input.line_start && input_at(tty, at - 1) != '\t'; at--)
        columns += echo_width(tty, input_at(tty, at - 1));
    if (at == tty->input.line_start)
        columns += tty->line_column;
    return TAB_WIDTH - columns % TAB_WIDTH;
}

/* The character from `head` up to `end` has just left the line. */
static void echo_erasure(struct tty *tty, size_t end, int key)
{
    unsigned char c = input_at(tty, tty->input.head);
    if (TTY_LFLAG(tty, ECHOPRT)) {
        if (!tty->input.erasing)
            echo_text(tty, "\\");
        tty->input.erasing = true;
        for (size_t at = tty->input.head; at != end; at++)
            echo_key(tty, input_at(tty, at));
    } else if (key == VERASE && !TTY_LFLAG(tty, ECHOE)) {
        echo_key(tty, tty->modes.c_cc[VERASE]);
    } else {
        for (unsigned n = c == '\t' ? tab_width(tty) : echo_width(tty, c); n; n--)
            echo_text(tty, c == '\t' ? "\b" : "\b \b");
    }
}

static bool is_word_byte(unsigned char c)
{
    return isalnum(c) || c == '_' || c >= 0xc0;
}

/* `key` is VERASE, VWERASE or VKILL. */
static void erase(struct tty *tty, int key)
{
    const tcflag_t visual_kill = ECHOK | ECHOKE | ECHOE;
    struct tty_input *input = &tty->input;
    if (input->head == input->line_start)
        return;
    if (key == VKILL && TTY_LFLAG(tty, ECHO) && TTY_LFLAG(tty, visual_kill) != visual_kill) {
        input->head = input->line_start;
        finish_erasing(tty);
        echo_key(tty, tty->modes.c_cc[VKILL]);
        echo_text(tty, TTY_LFLAG(tty, ECHOK) ? "\n" : "");
        return;
    }
    for (bool in_word = false; input->head != input->line_start;) {
        size_t end = input->head, start = end - 1;
        while (start != input->line_start && tty_is_continuation(tty, input_at(tty, start)))
            start--;
        unsigned char c = input_at(tty, start);
        if (tty_is_continuation(tty, c) || (key == VWERASE && in_word && !is_word_byte(c)))
            break;
        in_word = is_word_byte(c);
        input->head = start;
        if (TTY_LFLAG(tty, ECHO))
            echo_erasure(tty, end, key);
        if (key == VERASE)
            break;
    }
    if (input->head == input->line_start)
        finish_erasing(tty);
}

static void reprint(struct tty *tty)
{
    finish_erasing(tty);
    echo_key(tty, tty->modes.c_cc[VREPRINT]);
    echo_text(tty, "\n");
    for (size_t at = tty->input.line_start; at != tty->input.head && tty_writable(tty); at++)
        echo_key(tty, input_at(tty, at));
}

static void receive_ordinary(struct tty *tty, unsigned char c, bool ends_line)
{
    if (TTY_LFLAG(tty, ECHO)) {
        finish_erasing(tty);
        if (tty->input.head == tty->input.line_start)
            tty->line_column = tty->column;
        echo_key(tty, c);
    }
    if (c == 0xff && TTY_IFLAG(tty, PARMRK))
        append(tty, c, false);
    append(tty, c, ends_line);
}

static void receive_canonical(struct tty *tty, unsigned char c)
{
    if (is_key(tty, VERASE, c)) {
        erase(tty, VERASE);
    } else if (is_extended_key(tty, VWERASE, c)) {
        erase(tty, VWERASE);
    } else if (is_key(tty, VKILL, c)) {
        erase(tty, VKILL);
    } else if (is_extended_key(tty, VLNEXT, c)) {
        tty->input.literal_next = true;
        finish_erasing(tty);
        if (TTY_LFLAG(tty, ECHO) && TTY_LFLAG(tty, ECHOCTL))
            echo_text(tty, "^\b");
    } else if (is_extended_key(tty, VREPRINT, c) && TTY_LFLAG(tty, ECHO)) {
        reprint(tty);
    } else if (c == '\n') {
        if (TTY_LFLAG(tty, ECHO | ECHONL))
            echo_text(tty, "\n");
        append(tty, c, true);
    } else if (is_key(tty, VEOF, c)) {
        append(tty, TTY_EOF_MARK, true);
    } else {
        receive_ordinary(tty, c, is_key(tty, VEOL, c) || is_extended_key(tty, VEOL2, c));
    }
}

static void discard_input(struct tty *tty)
{
    struct tty_input *input = &tty->input;
    input->tail = input->line_start = input->head;
    input->literal_next = input->erasing = false;
    tty_report(tty, TIOCPKT_FLUSHREAD, 0);
}

static bool receive_signal_key(struct tty *tty, unsigned char c)
{
    int signal = is_key(tty, VINTR, c)   ? SIGINT
                 : is_key(tty, VQUIT, c) ? SIGQUIT
                 : is_key(tty, VSUSP, c) ? SIGTSTP
                                         : 0;
    if (!signal || !TTY_LFLAG(tty, ISIG))
        return false;
    tty_signal_foreground(tty, signal);
    if (!TTY_LFLAG(tty, NOFLSH)) {
        tty_discard_output(tty);
        tty_report(tty, TIOCPKT_FLUSHWRITE, 0);
        discard_input(tty);
    }
    tty_set_flow(tty, false, tty->suspended);
    if (TTY_LFLAG(tty, ECHO))
        echo_key(tty, c);
    return true;
}

static bool receive_flow_key(struct tty *tty, unsigned char c)
{
    if (!TTY_IFLAG(tty, IXON))
        return false;
    bool start = is_key(tty, VSTART, c), stop = !start && is_key(tty, VSTOP, c);
    if (start || stop || TTY_IFLAG(tty, IXANY))
        tty_set_flow(tty, stop, tty->suspended);
    return start || stop;
}

static void receive(struct tty *tty, unsigned char c)
{
    if (TTY_IFLAG(tty, ISTRIP))
        c &= 0x7f;
    if (TTY_IFLAG(tty, IUCLC) && TTY_LFLAG(tty, IEXTEN))
        c = tolower(c);
    if (TTY_LFLAG(tty, EXTPROC)) {
        append(tty, c, false);
        return;
    }
    if (tty->input.literal_next) {
        tty->input.literal_next = false;
        receive_ordinary(tty, c, false);
        return;
    }
    if (receive_flow_key(tty, c) || receive_signal_key(tty, c) ||
        (c == '\r' && TTY_IFLAG(tty, IGNCR)))
        return;

    bool enter = c == '\r' && TTY_IFLAG(tty, ICRNL);
    if (enter)
        c = '\n';
    else if (c == '\n' && TTY_IFLAG(tty, INLCR))
        c = '\r';

    if (tty_is_canonical(tty)) {
        receive_canonical(tty, c);
    } else if (enter) {
        echo_text(tty, TTY_LFLAG(tty, ECHO) ? "\n" : "");
        append(tty, c, false);
    } else {
        receive_ordinary(tty, c, false);
    }
}

/* A line that fills the buffer alone must still be editable, so what it cannot hold is dropped. */
static bool can_receive(const struct tty *tty)
{
    return tty_input_room(tty) > 0 || tty->input.line_start == tty->input.tail;
}

static void input_arrived(struct tty *tty, size_t old_line_start)
{
    if (tty->input.line_start == old_line_start)
        return;
    tty->input.last_arrival = time_now();
    wait_wake(&tty->queue, READABLE);
}

void tty_process_typed(struct tty *tty)
{
    size_t line_start = tty->input.line_start;
    if (!ring_used(&tty->typed))
        return;
    while (ring_used(&tty->typed) && can_receive(tty)) {
        unsigned char bytes[256];
        struct io to = io_local(bytes, sizeof bytes);
        long count = ring_peek(&tty->typed, &to, 0, sizeof bytes), used = 0;
        while (used < count && can_receive(tty))
            receive(tty, bytes[used++]);
        ring_consume(&tty->typed, (size_t)used);
    }
    input_arrived(tty, line_start);
    wait_wake(&tty->far_queue, WRITABLE);
    if (ring_used(&tty->output))
        tty->driver->output_queued(tty);
}

void tty_add_input(struct tty *tty, const unsigned char *bytes, size_t len)
{
    size_t line_start = tty->input.line_start;
    for (size_t i = 0; i < len; i++)
        append(tty, bytes[i], tty_is_canonical(tty) && i == len - 1 && bytes[i] != TTY_EOF_MARK);
    if (tty_is_canonical(tty) && (!len || bytes[len - 1] == TTY_EOF_MARK))
        append(tty, TTY_EOF_MARK, true);
    input_arrived(tty, line_start);
}

void tty_flush_input(struct tty *tty)
{
    ring_consume(&tty->typed, ring_used(&tty->typed));
    discard_input(tty);
    wait_wake(&tty->far_queue, WRITABLE);
    if (tty->driver->input_flushed)
        tty->driver->input_flushed(tty);
}

static bool has_usual_flow_keys(const struct termios2 *modes)
{
    return (modes->c_iflag & IXON) && modes->c_cc[VSTOP] == CONTROL('S') &&
           modes->c_cc[VSTART] == CONTROL('Q');
}

/* Whatever is queued becomes readable: as one line, if the new mode is canonical. */
static void forget_lines(struct tty *tty)
{
    struct tty_input *input = &tty->input;
    memset(input->ends_line, 0, sizeof input->ends_line);
    if (input->head != input->tail)
        input->ends_line[(input->head - 1) % TTY_INPUT_BYTES] = tty_is_canonical(tty);
    input->line_start = input->head;
    input->literal_next = input->erasing = false;
}

void tty_set_modes(struct tty *tty, const struct termios2 *modes)
{
    struct termios2 old = tty->modes;
    tty->modes = *modes;
    if ((old.c_lflag ^ modes->c_lflag) & (ICANON | EXTPROC))
        forget_lines(tty);
    if (!TTY_IFLAG(tty, IXON))
        tty_set_flow(tty, false, tty->suspended);

    bool usual = has_usual_flow_keys(modes);
    if (usual != has_usual_flow_keys(&old))
        tty_report(tty, usual ? TIOCPKT_DOSTOP : TIOCPKT_NOSTOP, TIOCPKT_DOSTOP | TIOCPKT_NOSTOP);
    if ((old.c_lflag | modes->c_lflag) & EXTPROC)
        tty_report(tty, TIOCPKT_IOCTL, 0);
    if (tty->driver->modes_changed)
        tty->driver->modes_changed(tty);
    if (tty->input.line_start != tty->input.tail)
        wait_wake(&tty->queue, READABLE);
}
