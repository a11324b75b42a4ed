/*
 * The console works in one of two ways.
 *
 * At first it is a mirror: the caller's terminal takes on the guest's modes, and does the editing,
 * the echo and the signals itself. It is read only when a guest reads, so what is typed ahead stays
 * for the caller, and a guest that sets no modes leaves its neighbours in a pipeline undisturbed.
 *
 * Once a guest does job control of its own, the keys are no longer for the caller's job. The
 * caller's terminal becomes raw, and each byte goes through our line discipline as it is typed.
 *
 * Only the warden touches that terminal, and nothing here waits for it after boot. Each request is
 * followed by a probe, whose answer says whether there is input. It also shows that the request has
 * been served, so the call that made it is held until then. The warden tells of input that comes,
 * but not of input that another reader takes, so a call that polls believes only its own probe.
 */
#include "vfs/tty/console.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "abi/warden/client.h"
#include "abi/warden/terminal.h"
#include "base/call.h"
#include "base/heap.h"
#include "vfs/core/ready.h"
#include "vfs/stream/host_io.h"
#include "vfs/stream/output.h"
#include "vfs/tty/tty.h"

static struct {
    struct tty *tty;
    struct file *file;
    bool real, mirrors;
    bool modes_set;      /* by a guest */
    bool awaits_ready;   /* there was no input, and the warden will say when there is */
    bool has_input;      /* as of the last probe */
    bool at_end;         /* of a stream that --tty reads */
    bool read_is_edited; /* the one under way began while it was a mirror */
    pid_t suspended;     /* the job that waits for TERMINAL_RESUMED, or 0 */
    struct warden_query reading, probing;
    nanos probed_at;
    struct wait_queue answered;
    struct host_stream stream;
    struct wait_queue host_queue;
    struct waiter stalled; /* linked while the host takes no more output */
} console;

static void send_output(struct tty *tty)
{
    char bytes[TTY_OUTPUT_BYTES];
    while (ring_used(&tty->output)) {
        struct io io = io_local(bytes, sizeof bytes);
        io = io_local(bytes, (size_t)ring_peek(&tty->output, &io, 0, sizeof bytes));
        long count = output_held ? -EAGAIN : output_write(&console.stream, &io, NULL);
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

void console_wake_output(void)
{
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

/* With a `len` of 0, it is a probe. */
static void request_input(size_t len)
{
    struct terminal_request request = {.op = TERMINAL_READ, .len = (uint32_t)len};
    struct warden_query *query = len ? &console.reading : &console.probing;
    console.probed_at = len ? console.probed_at : time_now();
    warden_query_cancel(query);
    warden_query_send(query, REQUEST_TERMINAL, &request, sizeof request, -1);
}

static int await_probe(void)
{
    return console.probing.is_open ? call_wait_uninterruptible(&console.answered) : 0;
}

static long hold_call(struct call_note *note)
{
    return await_probe();
}

static void order(struct terminal_request request)
{
    struct call_note *note = current_call ? heap_new(struct call_note) : NULL;
    if (note) {
        *note = (struct call_note){.finish = hold_call};
        call_add_note(note);
    }
    /* Its reply is of no use, and names no query. */
    warden_tell(REQUEST_TERMINAL, REPLY_AS_EVENT, &request, sizeof request);
    request_input(0);
}

static void fetch(size_t len)
{
    if (!len || console.reading.is_open || console.awaits_ready || console.at_end ||
        console.tty->hung_up)
        return;
    console.read_is_edited = console.mirrors;
    request_input(len);
    if (console.mirrors)
        request_input(0);
}

static void pass_keys(struct tty *tty)
{
    if (!console.mirrors && ring_space(&tty->typed) >= TERMINAL_READ_MAX)
        fetch(TERMINAL_READ_MAX);
}

static void type_keys(struct tty *tty, const void *bytes, size_t len)
{
    /* A first end-of-file key only ends the line that is being edited. */
    cc_t ending[] = {tty->modes.c_cc[VEOF], tty->modes.c_cc[VEOF]};
    struct io from = len ? io_local((void *)bytes, len)
                         : io_local(ending, 1 + (tty->input.head != tty->input.line_start));
    console.at_end = !len;
    if (ring_write(&tty->typed, &from, from.left) > 0)
        tty_process_typed(tty);
}

static void read_answered(struct warden_query *query, long count, const void *bytes, int fd)
{
    struct tty *tty = console.tty;
    console.awaits_ready = count < 0 || (!count && console.mirrors && !tty_is_canonical(tty));
    if (count == -EIO)
        tty_hang_up(tty);
    else if (count >= 0 && console.read_is_edited)
        tty_add_input(tty, bytes, (size_t)count);
    else if (count >= 0)
        type_keys(tty, bytes, (size_t)count);
    pass_keys(tty);
}

static void probe_answered(struct warden_query *query, long result, const void *reply, int fd)
{
    console.has_input = result >= 0;
    if (result == -EIO)
        tty_hang_up(console.tty);
    else if (console.has_input && console.mirrors)
        wait_wake(&console.tty->queue, READABLE);
    wait_wake(&console.answered, WAIT_ANY);
    pass_keys(console.tty);
}

static bool has_input(void)
{
    if (console.has_input && current_call && current_call->polls) {
        if (console.probed_at < call_since())
            request_input(0);
        current_call->lacks_answer |= await_probe() != 0;
    }
    return console.has_input;
}

static int input_wanted(struct tty *tty, size_t len)
{
    size_t room = MAX(tty_input_room(tty), 0);
    pass_keys(tty);
    if (!console.mirrors || !len)
        return console.mirrors && has_input();
    fetch(MIN(len, MIN(room, TERMINAL_READ_MAX)));
    return await_probe();
}

static void input_flushed(struct tty *tty)
{
    warden_query_cancel(&console.reading);
    order((struct terminal_request){.op = TERMINAL_FLUSH});
}

static void send_modes(struct tty *tty)
{
    struct terminal_request request = {TERMINAL_SET, .is_raw = !tty_is_canonical(tty),
                                       .modes = tty->modes};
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
    order(request);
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

bool terminal_suspend(const struct job_ids *ids)
{
    struct terminal_request request = {.op = TERMINAL_SUSPEND};

    if (console.suspended || !console.real || console.tty->foreground != ids->pgid)
        return console.suspended == ids->pgid;
    console.suspended = ids->pgid;
    warden_tell(REQUEST_TERMINAL, 0, &request, sizeof request);
    return true;
}

static void resume_job(void)
{
    pid_t job = console.suspended;

    console.suspended = 0;
    if (job)
        process_hooks.signal(-job, &(siginfo_t){.si_signo = SIGCONT, .si_code = SI_USER});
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
    } else if (event->news == TERMINAL_WIPED) {
        tty_ask_redraw(tty);
    } else if (event->news == TERMINAL_RESUMED) {
        resume_job();
    } else {
        console.awaits_ready = false;
        if (console.mirrors) {
            request_input(0);
            wait_wake(&tty->queue, READABLE);
        }
        pass_keys(tty);
    }
}

static int console_create(void)
{
    struct terminal_state state;
    int fd = -1;
    struct terminal_request request = {.op = TERMINAL_OPEN};
    struct warden_exchange exchange = {&request, sizeof request, NULL,
                                       &state,   sizeof state,   .reply_fd = &fd};
    long len = warden_ask(REQUEST_TERMINAL, &exchange);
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
    console.reading.answered = read_answered;
    console.probing.answered = probe_answered;
    request.op = TERMINAL_READ;
    console.has_input = state.real && warden_ask(REQUEST_TERMINAL, &exchange) >= 0;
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
    pass_keys(console.tty);
}
