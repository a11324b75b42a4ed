#include "base/host/message.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <termios.h>
#include <unistd.h>

#include "base/host/signals.h"
#include "base/timer.h"

#define LINE_BYTES       4096
#define STALL_MICROS     10000
#define RECEIVE_STALL    (50 * MILLISECOND)
#define RECEIVE_PATIENCE (5 * SECOND) /* so that a starved helper is not taken for a stuck one */
#define HELD_MAX         MIB

struct messaging messaging;
static bool holding;
static struct text held;
static size_t dropped; /* lines, past HELD_MAX */

static void interrupt(int signal)
{
}

/* stderr is shared with the caller, so it cannot be made non-blocking. An alarm cuts in instead. */
ssize_t write_briefly(int fd, const void *bytes, size_t len)
{
    static const struct itimerval on = {{0, STALL_MICROS}, {0, STALL_MICROS}}, off;
    struct sigaction action;
    sigset_t alarm = SIGNAL_SET(SIGALRM), mask;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &action);
    sigprocmask(SIG_UNBLOCK, &alarm, &mask);
    setitimer(ITIMER_REAL, &on, NULL);
    ssize_t written = write(fd, bytes, len);
    if (written < 0 && errno == EAGAIN)
        written = MIN(poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1), 0);
    if (written < 0 && errno == EINTR)
        written = 0;
    setitimer(ITIMER_REAL, &off, NULL);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    sigaction(SIGALRM, &action, NULL);
    return written;
}

int write_patiently(int fd, const char *bytes, size_t len)
{
    bool stalled = false;
    ssize_t written;

    while ((written = write_briefly(fd, bytes, len)) >= 0 && (len -= written)) {
        bytes += written;
        stalled = messaging.keep_waiting != NULL;
        if (stalled && !messaging.keep_waiting())
            break;
    }
    int error = written < 0 ? -errno : len ? -ETIMEDOUT : 0;
    if (stalled && messaging.done_waiting)
        messaging.done_waiting();
    return error;
}

bool receive_patiently(int socket, void *bytes, size_t len)
{
    nanos start = time_now();
    bool stalled = false;

    while (len) {
        poll(&(struct pollfd){socket, POLLIN, 0}, 1, STALL_MICROS / 1000);

        ssize_t count = recv(socket, bytes, len, MSG_DONTWAIT);

        if (count == 0 || (count < 0 && errno != EAGAIN))
            break;
        bytes = (char *)bytes + MAX(count, 0);
        len -= MAX(count, 0);
        if (!len || !messaging.keep_waiting || time_now() - start < RECEIVE_STALL)
            continue;
        stalled = true;
        if (!messaging.keep_waiting() && time_now() - start > RECEIVE_PATIENCE)
            break;
    }
    if (stalled && messaging.done_waiting)
        messaging.done_waiting();
    return !len;
}

/* Those that reorder text, or have no shape, and so could carry what a reader does not see. */
static bool is_invisible(uint32_t code)
{
    static const uint32_t ranges[][2] = {{0xad, 0xad},       {0x34f, 0x34f},    {0x61c, 0x61c},
                                         {0x115f, 0x1160},   {0x17b4, 0x17b5},  {0x180b, 0x180f},
                                         {0x200b, 0x200f},   {0x2028, 0x202e},  {0x2060, 0x206f},
                                         {0x3164, 0x3164},   {0xfe00, 0xfe0f},  {0xfeff, 0xfeff},
                                         {0xffa0, 0xffa0},   {0xfff0, 0xfffb},  {0x1bca0, 0x1bca3},
                                         {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff}};

    for (size_t i = 0; i < ARRAY_SIZE(ranges) && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1])
            return true;
    return false;
}

size_t printable_len(const uint8_t *text, size_t left)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};

    if (text[0] < 0x80)
        return text[0] >= ' ' && text[0] != 0x7f;
    size_t len = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] > 0xf4 || len > left)
        return 0;

    uint32_t code = text[0] & (0x7f >> len);
    for (size_t i = 1; i < len; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[len] && !is_invisible(code) ? len : 0;
}

void text_append_printable(struct text *out, const char *text, size_t len)
{
    for (const char *end = text + len; text < end; text++) {
        const char *start = text;

        while (text < end &&
               (len = *text == '\t' ? 1 : printable_len((const uint8_t *)text, end - text)))
            text += len;
        text_append(out, start, text - start);
        if (text < end)
            text_printf(out, "\\x%02x", (uint8_t)*text);
    }
}

/* A terminal in raw mode does not return to the margin by itself. */
static const char *line_end(void)
{
    struct termios modes;
    return tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_oflag & OPOST) ? "\r\n" : "\n";
}

/* Writes `text` as one line or, if `many`, as the lines that it holds. */
static void write_escaped(const char *text, size_t len, bool many, bool waits)
{
    const char *end = waits ? "\n" : line_end();
    char out[LINE_BYTES];
    char *at = out;

    if (waits && held.len >= HELD_MAX) {
        for (size_t i = 0; i < len; i++)
            dropped += text[i] == '\n' && (many || i == len - 1);
        return;
    }
    for (size_t i = 0; i < len;) {
        size_t printable = printable_len((const uint8_t *)text + i, len - i);
        if (printable)
            at = mempcpy(at, text + i, printable);
        else if (text[i] == '\n' && (many || i == len - 1))
            at = stpcpy(at, end);
        else
            at += sprintf(at, "\\x%02x", (uint8_t)text[i]);
        i += MAX(printable, 1);

        if (i == len || out + sizeof out - at < 8) {
            if (waits)
                text_append(&held, out, at - out);
            else
                write_patiently(STDERR_FILENO, out, at - out);
            at = out;
        }
    }
}

static bool catch_up(void)
{
    return holding || !messaging.catch_up || messaging.catch_up();
}

static bool must_wait(void)
{
    return holding || (messaging.must_wait && messaging.must_wait());
}

void message_flush(void)
{
    static bool is_flushing; /* catching up may come here again */

    if (!held.len || is_flushing || must_wait())
        return;
    is_flushing = true;
    if (catch_up() && !must_wait()) {
        AUTO_TEXT struct text lines = held;

        held = (struct text){0};
        if (dropped)
            text_printf(&lines, "cordon: and %zu more lines, for which there was no room\n",
                        dropped);
        dropped = 0;
        write_escaped(lines.data, lines.len, true, false);
    }
    is_flushing = false;
}

static PRINTF(1, 0) void say(const char *format, va_list args, int error, bool is_notice)
{
    static const char prefix[] = "cordon: ";
    char text[LINE_BYTES / 2], line[LINE_BYTES];

    vsnprintf(text, sizeof text, format, args);
    snprintf(line, sizeof line, "%s%s%s%s%s\n", prefix,
             messaging.locate ? messaging.locate(text) : "", text, error ? ": " : "",
             error ? strerror(-error) : "");
    if (messaging.divert && messaging.divert(line + strlen(prefix), is_notice))
        return;

    bool has_caught_up = catch_up();

    message_flush();
    write_escaped(line, strlen(line), false, !has_caught_up || held.len || must_wait());
}

int complain(int error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(format, args, 0, false);
    va_end(args);
    return error;
}

int complain_errno(int error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(format, args, error, false);
    va_end(args);
    return error;
}

void notice(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (!messaging.quiet)
        say(format, args, 0, true);
    va_end(args);
}

void message_hold(bool hold)
{
    holding = hold;
    message_flush();
}

void message_relay(const char *lines, size_t len)
{
    if (catch_up())
        write_escaped(lines, len, true, holding);
}
