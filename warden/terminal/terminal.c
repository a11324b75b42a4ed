/* Serves abi/warden/terminal.h. A run that has no terminal pays three ioctls for this. */
#include "warden/terminal/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/loop.h"
#include "warden/services/plan.h"
#include "warden/terminal/output.h"

#define DEFAULT_ROWS    24
#define DEFAULT_COLUMNS 80

static int terminal = -1; /* one of the caller's descriptors; -1 if it has no terminal */
static int output = -1;   /* likewise; -1 if the guest has none either */
static struct watch input = {.fd = -1};
static struct screen *screen;                          /* once `terminal` is opened */
static bool opened, borrowed, answerable, may_suspend; /* the last once for each Ctrl-Z */
static struct termios2 deferred_modes;
static bool has_deferred_modes;

static struct terminal_state current_state(void)
{
    struct terminal_state state = {.real = terminal >= 0};
    if (state.real)
        ioctl(terminal, TCGETS2, &state.modes);
    if (!state.real || ioctl(terminal, TIOCGWINSZ, &state.size))
        state.size = (struct winsize){.ws_row = DEFAULT_ROWS, .ws_col = DEFAULT_COLUMNS};
    return state;
}

static void tell_sentry(enum terminal_news news)
{
    struct terminal_event event = {.news = news};
    if (news == TERMINAL_CHANGED)
        event.state = current_state();
    if (opened)
        link_event(EVENT_TERMINAL, 0, 0, &event, sizeof event, -1);
}

static void input_ready(struct watch *watch, unsigned events)
{
    watch_stop(watch);
    tell_sentry(TERMINAL_READY);
}

bool terminal_is_open(void)
{
    return opened;
}

int terminal_open_own(void)
{
    return terminal >= 0 ? reopen_terminal(terminal, O_RDWR)
                         : open_formatted(O_RDWR | O_NONBLOCK, "/dev/tty");
}

void terminal_borrow(void)
{
    borrowed = terminal >= 0;
    terminal_output_hand_over(HOLDER_PROMPT);
}

/* Meanwhile the window may have changed, and a read may have been refused. */
static void return_to_guest(void)
{
    if (terminal_output_hand_over(HOLDER_GUEST))
        tell_sentry(TERMINAL_WIPED);
    tell_sentry(TERMINAL_CHANGED);
    tell_sentry(TERMINAL_READY);
}

void terminal_take_back(void)
{
    if (has_deferred_modes)
        terminal_modes_set(terminal, &deferred_modes);
    borrowed = has_deferred_modes = false;
    return_to_guest();
}

static void serve_open(struct request *request)
{
    struct terminal_state state = current_state();
    struct stat status;
    opened = true;
    input.ready = input_ready;
    state.may_block = !state.real && !fstat(output, &status) && !S_ISREG(status.st_mode);
    if (!state.real)
        return link_reply(request, 0, &state, sizeof state, output);

    int own_input = reopen_terminal(terminal, O_RDONLY);
    AUTO_CLOSE int pipe_end = terminal_output_open(output, answerable, &screen);
    if (own_input >= 0)
        input.fd = own_input;
    link_reply(request, MIN(pipe_end, 0), &state, sizeof state, MAX(pipe_end, -1));
    if (pipe_end >= 0)
        filter_start(&screen->filter);
}

/* What was written before a change in how output is processed must not be processed so. */
static void set_modes(const struct termios2 *modes)
{
    if (modes->c_oflag != current_state().modes.c_oflag)
        terminal_output_catch_up();
    terminal_modes_set(terminal, modes);
}

/* One program may have left the screen just before the next takes it. */
static void set_keys(enum terminal_keys keys)
{
    if (!screen || screen->filter.use.keys == keys)
        return;
    terminal_output_catch_up();
    message_flush();
    screen->filter.use.keys = keys;
    screen_add(screen, "", 0);
    terminal_output_catch_up();
    message_flush();
}

/* The count, which is 0 at the end of the input or if `len` is; -EAGAIN; or -EIO. */
static long take_input(char *bytes, size_t len)
{
    if (len && terminal >= 0 && !terminal_in_foreground(terminal))
        return terminal_stop_job(SIGTTIN) ? -EAGAIN : 0;
    if (screen && screen->replies.len)
        return (long)screen_take_replies(screen, bytes, len);
    struct pollfd ready = {.fd = input.fd, .events = POLLIN};
    long count = -1;
    errno = EAGAIN;
    if (poll(&ready, 1, 0) > 0)
        count = len ? read(input.fd, bytes, len) : 0;
    if (terminal >= 0 && (ready.revents & POLLHUP))
        return -EIO;
    if (screen && count > 0)
        screen_note_input(screen, bytes, (size_t)count);
    may_suspend |= screen && count > 0 && keys_suspend(bytes, (size_t)count);
    if (count >= 0)
        return count;
    if (errno != EAGAIN && errno != EINTR)
        return terminal >= 0 ? -EIO : 0;
    return watch_set(&input, EPOLLIN) ? -EIO : -EAGAIN;
}

void serve_terminal(struct request *request)
{
    const struct terminal_request *asked = request->payload;
    char bytes[TERMINAL_READ_MAX];
    long result = 0;
    switch (asked->op) {
    case TERMINAL_OPEN:
        return opened || output < 0 ? link_answer(request, -ENXIO) : serve_open(request);
    case TERMINAL_SET:
        deferred_modes = asked->modes;
        has_deferred_modes = borrowed;
        if (terminal >= 0 && !borrowed)
            set_modes(&asked->modes);
        set_keys(asked->is_raw ? KEYS_RAW : KEYS_BY_LINE);
        break;
    case TERMINAL_FLUSH:
        if (terminal >= 0 && !borrowed && terminal_in_foreground(terminal))
            ioctl(terminal, TCFLSH, TCIFLUSH);
        break;
    case TERMINAL_SUSPEND:
        if (!may_suspend || !terminal_stop_job(SIGTSTP))
            tell_sentry(TERMINAL_RESUMED);
        may_suspend = false;
        return;
    default: /* TERMINAL_READ */
        result = borrowed ? -EAGAIN : take_input(bytes, MIN(asked->len, sizeof bytes));
    }
    link_reply(request, (int)MIN(result, 0), bytes, (size_t)MAX(result, 0), -1);
}

/* Marks the streams that are the caller's terminal: the first that is one, and any that are it. */
static void find_terminal(const int streams[3], bool marked[3])
{
    for (int i = 0; i < 3; i++) {
        if (!same_terminal(streams[i], terminal < 0 ? streams[i] : terminal))
            continue;
        marked[i] = true;
        if (terminal < 0)
            input.fd = terminal = streams[i];
        if (output < 0 || (fcntl(output, F_GETFL) & O_ACCMODE) == O_RDONLY)
            output = streams[i];
    }
}

/* A terminal that is neither our input nor controls us has another reader. */
static bool is_answerable(int callers_input)
{
    pid_t session;
    return terminal >= 0 && (terminal == callers_input || !ioctl(terminal, TIOCGSID, &session));
}

/* The guest has one terminal, so it gets a pipe in place of any other. */
static int replace_other_terminals(int streams[3], const bool marked[3])
{
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        if (marked[i] || !isatty(streams[i]))
            continue;
        bool same_as_stdout = i == STDERR_FILENO && same_terminal(STDOUT_FILENO, streams[i]);
        streams[i] =
            same_as_stdout ? streams[STDOUT_FILENO] : terminal_output_open(streams[i], false, NULL);
        if (streams[i] < 0 || fcntl(streams[i], F_SETFL, 0))
            return complain_errno(MIN(streams[i], 0) ?: -errno, "cannot make a pipe");
    }
    return 0;
}

int terminal_start(void)
{
    bool marked[3] = {false};
    find_terminal(plan.stdio, marked);
    if (terminal < 0 && options->tty) {
        input.fd = plan.stdio[STDIN_FILENO];
        output = plan.stdio[STDOUT_FILENO];
        marked[0] = marked[1] = marked[2] = true;
    }
    if (output < 0)
        return 0;

    answerable = is_answerable(plan.stdio[STDIN_FILENO]);
    int error = replace_other_terminals(plan.stdio, marked);
    if (error)
        return error;
    int marker = open("/dev/null", O_PATH | O_CLOEXEC);
    if (marker < 0)
        return complain_errno(-errno, "cannot open /dev/null");
    for (int i = 0; i < 3; i++)
        if (marked[i])
            plan.stdio[i] = marker;
    return 0;
}

void terminal_release(void)
{
    terminal_output_hand_over(HOLDER_SHELL);
    terminal_modes_restore(terminal);
    message_flush();
}

void terminal_resume(void)
{
    terminal_modes_resume(terminal);
    return_to_guest();
    tell_sentry(TERMINAL_RESUMED);
}

bool terminal_resized(void)
{
    if (terminal >= 0)
        tell_sentry(TERMINAL_CHANGED);
    return terminal >= 0;
}
