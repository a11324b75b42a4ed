/*
 * The console works in one of two ways.
 *
 * At first it is a mirror: the caller's terminal takes on the guest's modes, and does the editing,
 * the echo and the signals itself. It is read only when a guest reads, so what is typed ahead stays
 * for the caller, and a guest that sets no modes leaves its neighbours in a pipeline undisturbed.
 *
 * Once a guest does job control of its own, the keys are no longer for the caller's job. The
 * caller's terminal becomes raw, and each byte goes through our line discipline as it is typed.
 */
#include "vfs/tty/console.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "abi/warden/client.h"
#include "abi/warden/terminal.h"
#include "vfs/core/ready.h"
#include "vfs/core/special.h"
#include "vfs/stream/host_io.h"
#include "vfs/stream/output.h"
#include "vfs/tty/tty.h"

static struct {
    struct tty *tty;
    struct file *file;
    bool real, mirrors;
    bool output_held;
    bool modes_set;    /* by a guest */
    bool awaits_ready; /* there was no input, and the warden will say when there is */
    bool at_end;       /* of a stream that --tty reads */
    struct host_stream stream;
    struct wait_queue host_queue;
    struct waiter stalled; /* linked while the host takes no more output */
} console;

static long ask(struct terminal_request request, void *reply, size_t reply_size, int *fd)
{
    struct warden_exchange exchange = {
        .request = &request,
        .request_len = sizeof request,
        .reply = reply,
        .reply_size = reply_size,
        .reply_fd = fd,
    };
    return warden_ask(REQUEST_TERMINAL, &exchange);
}

static long emit(void *stream, struct io *from)
{
    return console.output_held ? -EAGAIN : host_stream_write(stream, from, 0);
}

static void send_output(struct tty *tty)
{
    char bytes[TTY_OUTPUT_BYTES];
    while (ring_used(&tty->output)) {
        struct io io = io_local(bytes, sizeof bytes);
        io = io_local(bytes, (size_t)ring_peek(&tty->output, &io, 0, sizeof bytes));
        long count = output_write(&io, emit, &console.stream);
        if (count == -EAGAIN)
            break;
        ring_consume(&tty->output, count > 0 ? (size_t)count : ring_used(&tty->output));
        if (count <= 0)
            tty_hang_up(tty);
    }
    if (!ring_used(&tty->output))
        wait_remove(&console.stalled);
    else if (!list_linked(&console.stalled.link))
        wait_add(&console.host_queue, &console.stalled);
    wait_wake(&tty->queue, WRITABLE);
}

static void host_has_room(struct waiter *waiter, unsigned events)
{
    send_output(console.tty);
}

void console_hold_output(bool held)
{
    console.output_held = held;
    wait_wake(&console.host_queue, WRITABLE);
}

void console_flush(void)
{
    host_stream_flush(&console.stream);
    while (console.tty && ring_used(&console.tty->output)) {
        host_stream_await_room(&console.stream);
        send_output(console.tty);
    }
}

/* With no `len`, only asks whether there is input. */
static long fetch(unsigned char *bytes, size_t len)
{
    if (console.awaits_ready || console.at_end || console.tty->hung_up)
        return -EAGAIN;
    struct terminal_request request = {.op = TERMINAL_READ, .len = (uint32_t)len};
    long count = ask(request, bytes, len, NULL);
    console.awaits_ready = count == -EAGAIN;
    if (count == -EIO)
        tty_hang_up(console.tty);
    return count;
}

static void pass_keys(struct tty *tty)
{
    unsigned char bytes[TERMINAL_READ_MAX];
    while (ring_space(&tty->typed) >= sizeof bytes) {
        long count = fetch(bytes, sizeof bytes);
        if (count < 0)
            return;
        if (!count) {
            /* A first end-of-file key only ends the line that is being edited. */
            console.at_end = true;
            count = 1 + (tty->input.head != tty->input.line_start);
            memset(bytes, tty->modes.c_cc[VEOF], (size_t)count);
        }
        struct io from = io_local(bytes, (size_t)count);
        if (ring_write(&tty->typed, &from, from.left) < 0)
            return;
        tty_process_typed(tty);
    }
}

static bool input_wanted(struct tty *tty, size_t len)
{
    unsigned char bytes[TERMINAL_READ_MAX];
    size_t settled = tty->input.line_start;
    if (!console.mirrors) {
        pass_keys(tty);
        return tty_is_canonical(tty) && tty->input.line_start != settled;
    }
    size_t room = TTY_INPUT_BYTES - 1 - (tty->input.head - tty->input.tail);
    long count = fetch(bytes, MIN(len, MIN(room, sizeof bytes)));
    if (count >= 0 && len)
        tty_add_input(tty, bytes, (size_t)count);
    return count >= 0 || tty->hung_up;
}

static void input_flushed(struct tty *tty)
{
    ask((struct terminal_request){.op = TERMINAL_FLUSH}, NULL, 0, NULL);
}

static void send_modes(struct tty *tty)
{
    struct terminal_request request = {.op = TERMINAL_SET, .modes = tty->modes};
    if (!console.real)
        return;
    if (!console.mirrors) {
        request.modes.c_iflag = 0;
        request.modes.c_lflag = 0;
    }
    if (!(request.modes.c_lflag & ICANON)) {
        request.modes.c_cc[VMIN] = 1;
        request.modes.c_cc[VTIME] = 0;
    }
    console.modes_set = true;
    ask(request, NULL, 0, NULL);
    /* A line that was being typed may have become readable. */
    console.awaits_ready = false;
    wait_wake(&tty->queue, READABLE);
}

static void stop_mirroring(struct tty *tty)
{
    if (!console.mirrors)
        return;
    console.mirrors = false;
    send_modes(tty);
    pass_keys(tty);
}

/* A shell shows itself before its first job: it alone sets modes while shunning SIGTTOU. */
static void modes_changed(struct tty *tty)
{
    if (console.mirrors && process_hooks.caller_shuns(SIGTTOU))
        stop_mirroring(tty);
    else
        send_modes(tty);
}

static const struct tty_driver console_driver = {
    .output_queued = send_output,
    .input_wanted = input_wanted,
    .input_flushed = input_flushed,
    .modes_changed = modes_changed,
    .foreground_changed = stop_mirroring,
};

static void adopt_state(struct tty *tty, const struct terminal_state *state)
{
    if (state->real && !console.modes_set)
        tty->modes = state->modes;
    tty_resize(tty, state->size);
}

static void hear_warden(const struct message_header *header, const void *payload, size_t len,
                        int fd)
{
    const struct terminal_event *event = payload;
    struct tty *tty = console.tty;
    if (len != sizeof *event)
        return;
    if (event->news == TERMINAL_CHANGED) {
        adopt_state(tty, &event->state);
    } else {
        console.awaits_ready = false;
        if (console.mirrors)
            wait_wake(&tty->queue, READABLE);
        else
            pass_keys(tty);
    }
}

static int console_create(void)
{
    struct terminal_state state;
    int fd = -1;
    long len = ask((struct terminal_request){.op = TERMINAL_OPEN}, &state, sizeof state, &fd);
    if (len != sizeof state || fd < 0)
        return len < 0 ? (int)len : -EIO;
    int err = tty_new(&console_driver, &console.tty);
    if (err)
        return err;
    console.real = console.mirrors = console.tty->far_side_expands = state.real;
    console.stalled = (struct waiter){.events = WRITABLE | BROKEN, .wake = host_has_room};
    host_stream_init(&console.stream, fd, state.may_block ? HOST_SHARED : HOST_NONBLOCKING,
                     &console.host_queue);
    adopt_state(console.tty, &state);
    warden_on_event(EVENT_TERMINAL, hear_warden);
    return tty_open_by_name(console.tty, O_RDWR | O_NOCTTY, &console.file);
}

int console_open(struct file **out)
{
    int err = console.file ? 0 : console_create();
    if (!err)
        *out = file_get(console.file);
    return err;
}

void terminal_give_console(struct job_ids *leader)
{
    if (!console.tty || console.tty->session)
        return;
    tty_take_control(console.tty, leader);
    if (!console.mirrors)
        pass_keys(console.tty);
}
