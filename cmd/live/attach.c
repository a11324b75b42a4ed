/* Stands in for a process of a live sandbox. The sandbox sees only pipes: see docs/live.md. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/signals.h"
#include "base/host/status.h"
#include "cmd/live/attend.h"
#include "warden/services/services.h"
#include "warden/terminal/screen.h"

#define STREAM_COUNT 3

/* One of the caller's streams, joined to a pipe. */
struct flow {
    int from, to;
    int *pipe;   /* whichever of the two that is; NULL if the flow is over, or there is none */
    int far_end; /* to be passed, or -1 */
    struct screen *screen; /* if the caller's stream is a terminal that is written to */
    size_t start, end;
    char buffer[64 * KIB];
};

static struct flow flows[STREAM_COUNT];
static struct screen screens[STREAM_COUNT];
static struct termios callers_modes;
static struct screen *on_stderr;
static bool raw, output_lost;
static bool is_wiped; /* the process has yet to be told to draw its screen again */
static volatile sig_atomic_t pending[NSIG];
static sigset_t caught, callers_mask;

static void note_signal(int signal)
{
    pending[signal] = true;
}

/* They are let in only during a wait, which they interrupt. */
static void catch_signals(void)
{
    caught = SIGNAL_SET(ENDING_SIGNALS, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP);
    sigprocmask(SIG_BLOCK, &caught, &callers_mask);
    signals_catch(caught, note_signal, 0);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTIN, SIG_IGN); /* in the background, a terminal has no input to give */
}

static bool add_window_size(struct text *request)
{
    struct winsize size;

    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row) {
            fields_add_number(request, "rows", size.ws_row);
            fields_add_number(request, "columns", size.ws_col);
            return true;
        }
    }
    return false;
}

static void pass_signals(const char *sandbox, pid_t pid)
{
    for (int signal = 1; signal < NSIG; signal++) {
        if (!pending[signal] || signal == SIGTSTP)
            continue;
        pending[signal] = false;

        AUTO_CALL struct live_call call =
            live_call_new(sandbox, signal == SIGWINCH ? "resize" : "signal");
        /* The keys of a terminal are meant for the whole job. */
        fields_add_number(&call.request, "pid", signal == SIGINT || signal == SIGQUIT ? -pid : pid);
        fields_add_number(&call.request, "signal", signal);
        if (signal == SIGWINCH && !add_window_size(&call.request))
            continue;
        if (signal == SIGWINCH && is_wiped)
            fields_add_number(&call.request, "redraw", 1);
        is_wiped &= signal != SIGWINCH;
        int error = live_ask(&call);
        if (error == -EBUSY)
            live_complain(&call, error);
    }
}

static int open_flow(int fd)
{
    struct flow *flow = &flows[fd];
    bool input = fd == STDIN_FILENO;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return -errno;
    flow->from = input ? fd : ends[0];
    flow->to = input ? ends[1] : fd;
    flow->pipe = input ? &flow->to : &flow->from;
    flow->far_end = ends[!input];
    return 0;
}

static bool flush_screens(void)
{
    bool flushed = true;

    for (int fd = STDOUT_FILENO; fd < STREAM_COUNT; fd++)
        flushed &= !flows[fd].screen || screen_flush(flows[fd].screen) != -EAGAIN;
    return flushed;
}

static bool stderr_is_taken(void)
{
    return screen_is_taken(on_stderr);
}

/* The process can hear a terminal's replies only if that is its input. */
static int open_output(int fd, bool has_terminal)
{
    struct flow *flow = &flows[fd], *input = &flows[STDIN_FILENO];
    bool answerable = input->pipe && same_terminal(fd, STDIN_FILENO);
    int error = open_flow(fd);

    if (error || !isatty(fd) || (error = screen_open(&screens[fd], fd, answerable)))
        return error;
    flow->screen = &screens[fd];
    flow->screen->filter.use.keys = has_terminal ? KEYS_UNKNOWN : KEYS_BY_LINE;
    flow->to = flow->screen->fd;
    if (answerable)
        input->screen = flow->screen;
    if (same_terminal(fd, STDERR_FILENO)) {
        on_stderr = flow->screen;
        messaging.catch_up = flush_screens;
        messaging.must_wait = stderr_is_taken;
    }
    return 0;
}

static void close_flow(struct flow *flow)
{
    if (flow->pipe)
        close(*TAKE(flow->pipe));
}

static bool same_file(int a, int b)
{
    struct stat first, second;
    return !fstat(a, &first) && !fstat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int pass_streams(struct live_call *call, const struct live_attachment *how)
{
    struct flow *input = &flows[STDIN_FILENO];
    /* Output that goes to one place shares a pipe, and so keeps its order. */
    bool merged = how->terminal || same_file(STDOUT_FILENO, STDERR_FILENO) ||
                  same_terminal(STDOUT_FILENO, STDERR_FILENO);
    bool readable = !how->no_input && fcntl(STDIN_FILENO, F_GETFD) >= 0;

    /* A pipe goes as it is, so that nothing is read ahead. */
    input->far_end = readable ? reopen_pipe(STDIN_FILENO) : -1;
    int error = readable && input->far_end < 0 ? open_flow(STDIN_FILENO) : 0;
    error = error ?: open_output(STDOUT_FILENO, how->terminal) ?: merged ? 0 : open_output(STDERR_FILENO, false);
    if (error)
        return error;

    if (readable)
        live_pass(call, "stdin", input->far_end);
    live_pass(call, "stdout", flows[STDOUT_FILENO].far_end);
    live_pass(call, "stderr", flows[merged ? STDOUT_FILENO : STDERR_FILENO].far_end);
    if (how->terminal) {
        fields_add_number(&call->request, "terminal", 1);
        add_window_size(&call->request);
    }
    return 0;
}

static bool goes_to_screen(const struct flow *flow)
{
    return flow->screen && flow != &flows[STDIN_FILENO];
}

static bool is_writing(const struct flow *flow)
{
    return goes_to_screen(flow) ? screen_is_behind(flow->screen) : flow->start < flow->end;
}

static struct pollfd flow_interest(const struct flow *flow)
{
    if (!flow->pipe)
        return (struct pollfd){.fd = -1};
    return is_writing(flow) ? (struct pollfd){flow->to, POLLOUT, 0}
                            : (struct pollfd){flow->from, POLLIN, 0};
}

/* The count, or -errno. */
static long flow_read(struct flow *flow, size_t most)
{
    long count = read(flow->from, flow->buffer, MIN(most, sizeof flow->buffer));

    if (count <= 0)
        return count < 0 ? -errno : 0;
    if (goes_to_screen(flow)) {
        screen_add(flow->screen, flow->buffer, (size_t)count);
        return count;
    }
    if (flow->screen)
        screen_note_input(flow->screen, flow->buffer, (size_t)count);
    flow->start = 0;
    flow->end = (size_t)count;
    return count;
}

/* More than 0, or -errno. */
static long flow_write(struct flow *flow)
{
    if (goes_to_screen(flow))
        return screen_send(flow->screen) ?: 1;

    long count = write(flow->to, flow->buffer + flow->start, flow->end - flow->start);

    flow->start += (size_t)MAX(count, 0);
    return count < 0 ? -errno : count;
}

/* One read or one write, and its result. */
static long flow_step(struct flow *flow, size_t most)
{
    bool writing = is_writing(flow);

    sigprocmask(SIG_SETMASK, &callers_mask, NULL);
    long count = writing ? flow_write(flow) : flow_read(flow, most);
    sigprocmask(SIG_BLOCK, &caught, NULL);

    if (count <= 0 && count != -EAGAIN && count != -EINTR) {
        if (writing && count != -EPIPE)
            output_lost = complain_errno((int)count, "cannot pass the output on");
        close_flow(flow);
    }
    return count;
}

static bool interrupted(void)
{
    return pending[SIGINT] || pending[SIGTERM] || pending[SIGHUP] || pending[SIGQUIT];
}

static bool keep_waiting(void)
{
    return !interrupted() && !signals_urge_end();
}

static void take_terminal(void)
{
    raw = raw && tcgetattr(STDIN_FILENO, &callers_modes) == 0;
    if (raw) {
        struct termios modes = callers_modes;
        cfmakeraw(&modes);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &modes);
    }
}

static void hand_over(enum terminal_holder holder)
{
    for (int fd = STDOUT_FILENO; fd < STREAM_COUNT; fd++)
        if (flows[fd].screen && screen_hand_over(flows[fd].screen, holder))
            pending[SIGWINCH] = is_wiped = true;
}

static void lend_screen(bool lend)
{
    hand_over(lend ? HOLDER_PROMPT : HOLDER_GUEST);
}

static void release_terminal(void)
{
    hand_over(HOLDER_SHELL);
    if (raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &callers_modes);
    message_flush();
}

/* Stops this command, though not the process, and returns once it is continued. */
static void suspend(void)
{
    struct flow *input = &flows[STDIN_FILENO];

    pending[SIGTSTP] = false;
    release_terminal();
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    sigprocmask(SIG_SETMASK, &callers_mask, NULL);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = note_signal}, NULL);
    take_terminal();
    hand_over(HOLDER_GUEST);
    if (input->screen)
        input->end += screen_take_replies(input->screen, input->buffer + input->end,
                                          sizeof input->buffer - input->end);
}

/* Until the process has ended. Nothing flows while a question is open. */
static void relay(struct live_call *call, struct live_call *news, pid_t pid)
{
    const struct distractions distractions = {call->socket, &callers_mask, interrupted,
                                              lend_screen};
    struct pollfd entries[STREAM_COUNT + 2] = {[STREAM_COUNT] = {call->socket, POLLIN, 0}};
    struct pollfd *status = &entries[STREAM_COUNT], *heard = status + 1;

    while (!status->revents && !live_reply_waits(call)) {
        if (pending[SIGTSTP])
            suspend();
        pass_signals(call->sandbox, pid);
        for (int i = 0; i < STREAM_COUNT; i++)
            entries[i] = flow_interest(&flows[i]);
        *heard = (struct pollfd){news->socket, POLLIN, 0};
        if (ppoll(entries, ARRAY_SIZE(entries), NULL, &callers_mask) <= 0)
            continue;
        for (int i = 0; i < STREAM_COUNT; i++)
            if (entries[i].revents)
                flow_step(&flows[i], SIZE_MAX);
        message_flush();
        if (heard->revents)
            attend_serve(news, &distractions);
    }
    attend_serve(news, &distractions);
}

/* Passes on what is in the pipe now, and waits for no process that was left running. */
static void flush_output(struct flow *flow)
{
    int left = 0;

    if (flow->pipe)
        ioctl(flow->from, FIONREAD, &left);
    while (flow->pipe && (left > 0 || is_writing(flow))) {
        bool writing = is_writing(flow);
        struct pollfd room = flow_interest(flow);
        if (writing)
            ppoll(&room, 1, NULL, &callers_mask);
        if (pending[SIGINT] || pending[SIGTERM])
            break;
        long count = flow_step(flow, (size_t)left);
        if (!writing && count != -EINTR)
            left = count > 0 ? left - (int)count : 0;
    }
    close_flow(flow);
}

/* If stdin is a file, leaves it where the process stopped reading. */
static void return_input(struct flow *flow, bool relayed)
{
    int unread = 0;

    if (relayed && ioctl(flow->far_end, FIONREAD, &unread) == 0)
        lseek(STDIN_FILENO, -(off_t)((size_t)unread + flow->end - flow->start), SEEK_CUR);
    close_flow(flow);
}

static int follow(struct live_call *call, struct live_call *news, pid_t pid)
{
    bool relays_input = flows[STDIN_FILENO].pipe;

    messaging.keep_waiting = keep_waiting;
    if (flows[STDOUT_FILENO].screen)
        filter_start(&screens[STDOUT_FILENO].filter);
    take_terminal();
    relay(call, news, pid);
    int error = live_receive(call);
    flush_output(&flows[STDOUT_FILENO]);
    flush_output(&flows[STDERR_FILENO]);
    return_input(&flows[STDIN_FILENO], relays_input);
    release_terminal();
    for (int fd = STDOUT_FILENO; fd < STREAM_COUNT; fd++) {
        output_lost |= screens[fd].pending.failed;
        filter_stop(&screens[fd].filter);
    }
    return error;
}

int live_attach(struct live_call *call, const struct live_attachment *how)
{
    catch_signals(); /* before the window's size is read, so that no change of it is missed */

    int error = pass_streams(call, how);
    if (error)
        return complain(STATUS_FAILED, "cannot make a pipe: %s", strerror(-error));

    AUTO_CALL struct live_call news = live_call_new(call->sandbox, "attend");
    if (how->attends)
        attend_start(&news);
    bool hears_notices = news.socket >= 0;
    error = live_ask(call);
    for (size_t i = 0; i < call->fd_count; i++)
        if (call->fds[i] != flows[STDIN_FILENO].far_end)
            close(call->fds[i]);
    if (error)
        return live_complain_of_exec(call, error);

    pid_t pid = (pid_t)fields_number(call->reply, "pid", 0);
    if (how->started)
        how->started(how->context, pid);
    raw = how->terminal && !how->no_input;
    error = follow(call, &news, pid);
    if (error)
        return live_complain_of_exec(call, error);
    if (!hears_notices && fields_number(call->reply, "oom_kills", 0))
        notice("out of memory (--memory): a process was killed while this command ran");
    int status = status_in_shell((int)fields_number(call->reply, "status", SIGKILL));
    return !status && output_lost ? STATUS_FAILED : status;
}
