/*
 * cordon-commit has kept the changes before this begins, and gives them up only when it is told to.
 * So whatever goes wrong here, the verdict is to keep them. It also makes all that is shown of
 * them, which may be hostile, and is only ever escaped and passed on.
 */
#include "cmd/review.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/signals.h"
#include "base/host/terminal.h"
#include "base/host/words.h"
#include "warden/changes/changes.h"
#include "warden/oversight/prompt.h"
#include "warden/terminal/terminal.h"

#define QUESTION     "[w] write, [k] keep for later, [d] discard, [p] show the patch, [l] list all:"
#define ARE_YOU_SURE "They would be lost for good. Type \"discard\" to throw them away:"

/* As git runs it. Without one, the text goes to the terminal whole. */
#define PAGER_SCRIPT                                                                               \
    "export LESS=\"${LESS-FX} -R\"; [ -n \"${PAGER+set}\" ] || PAGER=$(command -v less || "        \
    "command -v more); eval \"exec ${PAGER:-cat}\""
#define PAGER_RESET "\e[?1047l\e[?1;1000;1006l\e>" /* the main screen; plain keys; no mouse */

static int terminal = -1, signals = -1;
static pid_t pager;
static int pager_status;
static bool hears_interrupt; /* only at a prompt: before it, Ctrl-C was meant for another program */
static bool was_stopped;     /* since the question was put */
static bool is_unkept;       /* so neither Ctrl-C nor Ctrl-D may end the question */
static bool is_over;         /* a signal has come, or the terminal has gone */

static void take_signal(void)
{
    struct signalfd_siginfo info;

    if (read(signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGCHLD && pager && waitpid(pager, &pager_status, WNOHANG))
        pager = 0;
    was_stopped |= info.ssi_signo == SIGCONT;
    if (info.ssi_signo == SIGCHLD || info.ssi_signo == SIGCONT ||
        signal_is_ignored((int)info.ssi_signo))
        return;
    is_over |= hears_interrupt || (info.ssi_signo != SIGINT && info.ssi_signo != SIGQUIT);
    if (is_over && pager)
        kill(pager, SIGTERM);
}

/* Waits for `fd`, or a signal. False if there was neither for so long. */
static bool wait_for(int fd, short events, int millis)
{
    struct pollfd ready[] = {{signals, POLLIN, 0}, {fd, events, 0}};
    int count = poll(ready, ARRAY_SIZE(ready), millis);

    if (ready[0].revents)
        take_signal();
    is_over |= fd == terminal && (ready[1].revents & (POLLHUP | POLLERR));
    return count;
}

static bool put(int fd, const char *bytes, size_t len)
{
    while (len && !is_over) {
        ssize_t count = write(fd, bytes, len);

        if (count < 0 && errno != EAGAIN)
            break;
        if (count < 0)
            wait_for(fd, POLLOUT, -1);
        bytes += MAX(count, 0);
        len -= MAX(count, 0);
    }
    return !len;
}

static void say(const char *text)
{
    is_over |= !put(terminal, text, strlen(text));
}

/* ---- Showing the changes. ---- */

static const char *colour_of(const char *line)
{
    if (strncmp(line, "diff ", 5) == 0 || *line == '#')
        return "\e[1m";
    return *line == '+' ? "\e[32m" : *line == '-' ? "\e[31m" : *line == '@' ? "\e[36m" : "";
}

static bool put_escaped(int fd, const struct text *text)
{
    AUTO_TEXT struct text out = {0};
    bool coloured = !*(getenv("NO_COLOR") ?: "");

    for (const char *line = text->data, *end; line < text->data + text->len; line = end + 1) {
        const char *colour = coloured ? colour_of(line) : "";

        end = memchr(line, '\n', text->data + text->len - line) ?: text->data + text->len;
        text_printf(&out, "%s", colour);
        text_append_printable(&out, line, end - line);
        text_printf(&out, "%s\n", *colour ? "\e[m" : "");
    }
    return !out.failed && put(fd, out.data, out.len);
}

/* 0, -ENODATA or another -errno. */
static int fetch(enum review_text what, struct text *text)
{
    AUTO_CLOSE int file = memfd_holding(NULL, 0);

    text_release(text);
    return file < 0 ? file
                    : changes_review_job(COMMIT_SHOW, what, file)
                          ?: read_whole(file, REVIEW_TEXT_MAX, text);
}

/* Returns the pipe to it, or -errno. */
static int start_pager(void)
{
    static char *const args[] = {"sh", "-c", PAGER_SCRIPT, NULL};
    AUTO_CLOSE int screen = terminal_open_own();
    posix_spawn_file_actions_t streams;
    posix_spawnattr_t attributes;
    int ends[2];

    if (screen < 0 || fcntl(screen, F_SETFL, 0) || pipe2(ends, O_CLOEXEC))
        return MIN(screen, 0) ?: -errno;
    posix_spawn_file_actions_init(&streams);
    posix_spawnattr_init(&attributes);

    int error = posix_spawn_file_actions_adddup2(&streams, ends[0], STDIN_FILENO)
                    ?: posix_spawn_file_actions_adddup2(&streams, screen, STDOUT_FILENO)
                    ?: posix_spawn_file_actions_adddup2(&streams, screen, STDERR_FILENO)
                    ?: posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK)
                    ?: posix_spawn(&pager, "/bin/sh", &streams, &attributes, args, environ);

    posix_spawn_file_actions_destroy(&streams);
    close(ends[0]);
    if (error || fcntl(ends[1], F_SETFL, O_NONBLOCK))
        close(ends[1]);
    return error ? -error : ends[1];
}

static bool fits_on_screen(const struct text *text)
{
    struct winsize size = {0};
    size_t rows = 2, column = 0;

    ioctl(terminal, TIOCGWINSZ, &size);
    for (size_t i = 0; i < text->len && rows <= size.ws_row; i++) {
        column = text->data[i] == '\n' || column >= size.ws_col ? 0 : column + 1;
        rows += !column;
    }
    return rows <= size.ws_row;
}

/* One that is killed leaves the terminal as it was using it. */
static void wait_for_pager(const struct termios2 *modes)
{
    while (pager)
        wait_for(-1, 0, -1);
    if (WIFSIGNALED(pager_status) && terminal_in_foreground(terminal)) {
        ioctl(terminal, TCSETS2, modes);
        dprintf(terminal, "%s", PAGER_RESET PROMPT_RESET);
    }
    pager_status = 0;
}

/* A long text comes a part at a time, as the pager takes it. */
static void page(enum review_text what)
{
    AUTO_TEXT struct text text = {0};
    struct termios2 modes;
    int error = ioctl(terminal, TCGETS2, &modes) ? -errno : fetch(what, &text), out = terminal;

    if (!error && !fits_on_screen(&text))
        error = MIN(out = start_pager(), 0);
    if (error == -ENODATA)
        say("No file's contents would change.\n");
    while (!error && put_escaped(out, &text))
        error = fetch(REVIEW_MORE, &text);
    if (out != terminal)
        fd_close_at(&out);
    wait_for_pager(&modes);
    if (error && error != -ENODATA)
        say(word_printf("That cannot all be shown: %s\n", strerror(-error)));
}

/* ---- Asking. ---- */

/* In the background this stops the job; or fails, if no shell is left to continue it. */
static void set_modes(struct termios2 modes, tcflag_t local)
{
    modes.c_iflag = (modes.c_iflag | ICRNL) & ~(tcflag_t)(INLCR | IGNCR);
    modes.c_oflag |= OPOST | ONLCR;
    modes.c_lflag = (modes.c_lflag & ~(tcflag_t)(ICANON | ECHO)) | ISIG | local;
    is_over = is_over || ioctl(terminal, TCSETS2, &modes);
}

/* An answer is a whole line, of which nothing came before the question. It is "" if none does. */
static const char *ask(const char *question)
{
    static char line[TERMINAL_READ_MAX + 1];
    struct termios2 modes = {0};
    ssize_t len = -1;

    is_over = is_over || ioctl(terminal, TCGETS2, &modes);
    set_modes(modes, 0);
    while (!is_over && wait_for(terminal, POLLIN, PROMPT_SILENCE / MILLISECOND))
        ioctl(terminal, TCFLSH, TCIFLUSH);
    set_modes(modes, ICANON | ECHO | ECHOCTL);
    hears_interrupt = !is_unkept;
    was_stopped = false;
    say(word_printf(PROMPT_COLOURS "%s\e[0m ", question));
    do
        wait_for(terminal, POLLIN, -1);
    while (!is_over && !was_stopped && (len = read(terminal, line, sizeof line - 1)) < 0 &&
           errno == EAGAIN);
    hears_interrupt = false;

    bool is_line = len > 0 && line[len - 1] == '\n', is_cut = !is_line && !was_stopped;

    is_over |= is_cut && (len < 0 || !is_unkept);
    line[is_line && !is_over ? len : 0] = '\0';
    if (terminal_in_foreground(terminal)) {
        dprintf(terminal, "%s", is_over || is_cut ? "\n" : "");
        ioctl(terminal, TCFLSH, TCIFLUSH);
        ioctl(terminal, TCSETS2, &modes);
    }
    return word_typed(line);
}

/* A job in the background stops here, until it has the terminal. */
static void take_terminal(void)
{
    sigset_t stops = SIGNAL_SET(SIGTSTP, SIGTTIN, SIGTTOU);
    sigset_t heard = SIGNAL_SET(ENDING_SIGNALS, SIGQUIT, SIGCHLD, SIGCONT);

    signals = signalfd(-1, &heard, SFD_CLOEXEC | SFD_NONBLOCK);
    sigprocmask(SIG_UNBLOCK, &stops, NULL);
    while (signals >= 0 && wait_for(-1, 0, 0))
        continue;
    is_over = is_over || signals < 0 || ioctl(terminal, TCXONC, TCOON) ||
              !terminal_in_foreground(terminal);
}

/* There may have been no room for them. If there is still none, says so. */
static bool are_kept(void)
{
    AUTO_TEXT struct text why = {0};

    is_unkept = fetch(REVIEW_UNKEPT, &why) == 0;
    if (is_unkept && put_escaped(terminal, &why))
        say("  to keep them, first make room in the state directory or in /var/tmp\n");
    return !is_unkept;
}

static enum review_verdict converse(const struct text *summary)
{
    take_terminal();
    say(PROMPT_RESET PROMPT_COLOURS "cordon: the sandbox has made these changes\e[0m\n");
    is_over |= !put_escaped(terminal, summary);
    are_kept();
    while (!is_over) {
        const char *word = ask(QUESTION);

        if (word_among(word, "w", "write"))
            return REVIEW_WRITE;
        if (word_among(word, "k", "keep") && are_kept())
            break;
        if (word_among(word, "d", "discard") && word_among(ask(ARE_YOU_SURE), "discard"))
            return REVIEW_DISCARD;
        if (word_among(word, "p", "patch"))
            page(REVIEW_PATCH);
        else if (word_among(word, "l", "list"))
            page(REVIEW_LIST);
    }
    return REVIEW_KEEP;
}

/* What became of the changes is told where the question was, wherever stderr leads. */
static bool copy_to_terminal(const char *line, bool is_notice)
{
    AUTO_TEXT struct text out = {0};

    text_append_printable(&out, line, strlen(line) - 1);
    if (terminal_in_foreground(terminal))
        dprintf(terminal, "cordon: %s\n", out.data ?: "");
    return false;
}

bool review_changes(void)
{
    AUTO_TEXT struct text summary = {0};
    enum review_verdict verdict = REVIEW_KEEP;
    int error = (terminal = terminal_open_own()) < 0 ? 0 : fetch(REVIEW_SUMMARY, &summary);

    if (error && error != -ENODATA)
        complain_errno(error, "cannot show the changes");
    else if (summary.len)
        verdict = converse(&summary);
    if (summary.len && !same_terminal(terminal, STDERR_FILENO))
        messaging.divert = copy_to_terminal;
    error = changes_review_job(COMMIT_DECIDE, verdict, -1);
    if (error == -EPIPE)
        complain(0, "nothing was written; `cordon kept` lists the changes");
    else if (!error && summary.len && verdict != REVIEW_KEEP)
        notice("the changes were %s", verdict == REVIEW_WRITE ? "written" : "thrown away");
    return !error;
}
