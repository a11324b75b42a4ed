/*
 * A terminal replies to a query as if the user had typed, and whoever reads next gets that. So the
 * filter counts the queries, and the scanner the replies that the guest has read. If any are owed
 * when the shell is to have the terminal, we read them ourselves. A terminal may ignore a query,
 * but it answers in order and always reports its cursor: that last question is the fence, after
 * whose reply nothing more can come.
 */
#include "warden/terminal/screen.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "abi/warden/terminal.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/timer.h"

#define FENCE "\e[6n"

/* Fields of /proc/PID/stat. */
#define STAT_GROUP      5
#define STAT_TERMINAL   7
#define STAT_FOREGROUND 8

/* For the next reply. Long enough for a distant terminal, since one that never answers is rare. */
#define PATIENCE (1500 * MILLISECOND)
/* A terminal that has had no room for this long is stopped, and not merely slow. */
#define STOPPED_MILLIS 500
/* What N_TTY holds. Past that it may have cut a reply in two, whose rest would look typed. */
#define INPUT_QUEUE_BYTES 4095

int screen_open(struct screen *screen, int fd, bool answerable)
{
    int own = reopen_terminal(fd, answerable ? O_RDWR : O_WRONLY);

    *screen = (struct screen){
        .fd = own < 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : own,
        .shared = own < 0,
        .answerable = answerable && (own >= 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR),
    };
    return screen->fd < 0 ? -errno : 0;
}

/* A container's warden has a session of its own, and its parent stands for it in the job. */
static bool in_foreground(const struct screen *screen)
{
    char stat[PROC_TEXT_BYTES];
    unsigned device;
    pid_t job;

    if (ioctl(screen->fd, TIOCGPGRP, &job) == 0)
        return job <= 0 || job == getpgrp();
    return !proc_read(stat, "/proc/%d/stat", getppid()) || ioctl(screen->fd, TIOCGDEV, &device) ||
           proc_stat_field(stat, STAT_TERMINAL) != device ||
           proc_stat_field(stat, STAT_GROUP) == proc_stat_field(stat, STAT_FOREGROUND);
}

void screen_add(struct screen *screen, const void *bytes, size_t len)
{
    filter_run(&screen->filter, screen->answerable && in_foreground(screen), bytes, len,
               &screen->pending);
}

bool screen_is_behind(const struct screen *screen)
{
    return screen->sent < screen->pending.len;
}

int screen_send(struct screen *screen)
{
    if (screen->pending.failed)
        return -EIO;
    if (screen_is_behind(screen)) {
        const char *rest = screen->pending.data + screen->sent;
        size_t len = screen->pending.len - screen->sent;
        ssize_t count = (screen->shared ? write_briefly : write)(screen->fd, rest, len);

        if (count < 0 && errno != EAGAIN && errno != EINTR)
            return -errno;
        screen->sent += (size_t)MAX(count, 0);
        screen->given_up &= count <= 0;
    }
    if (screen_is_behind(screen))
        return -EAGAIN;
    screen->sent = screen->pending.len = 0;
    return 0;
}

/* A run that is past its deadline still lets a live terminal have the end of its output. */
int screen_flush(struct screen *screen)
{
    int error;

    while ((error = screen_send(screen)) == -EAGAIN && !screen->given_up) {
        if (poll(&(struct pollfd){screen->fd, POLLOUT, 0}, 1, STOPPED_MILLIS))
            continue;
        screen->given_up = write_patiently(screen->fd, screen->pending.data + screen->sent, 1);
        screen->sent += !screen->given_up;
    }
    return error;
}

void screen_note_input(struct screen *screen, const char *bytes, size_t len)
{
    replies_scan(&screen->scanner, &screen->filter.debt, bytes, len, NULL);
}

size_t screen_take_replies(struct screen *screen, char *bytes, size_t len)
{
    struct text *replies = &screen->replies;

    len = MIN(len, replies->len);
    if (len) {
        memcpy(bytes, replies->data, len);
        memmove(replies->data, replies->data + len, (replies->len -= len) + 1);
    }
    return len;
}

/* One at a time, since what follows the last reply should stay where it is. */
static bool read_byte(struct screen *screen, nanos deadline, struct sorted_input *input)
{
    struct timespec left = nanos_to_timespec(MAX(deadline - time_now(), 0));
    char byte;

    if (TEMP_FAILURE_RETRY(ppoll(&(struct pollfd){screen->fd, POLLIN, 0}, 1, &left, NULL)) <= 0 ||
        read(screen->fd, &byte, 1) != 1)
        return false;
    replies_scan(&screen->scanner, &screen->filter.debt, &byte, 1, input);
    return true;
}

/* Until no reply is owed, or none has come for `patience`. Returns the count of bytes. */
static size_t read_replies(struct screen *screen, nanos patience, struct sorted_input *input)
{
    const struct terminal_debt *debt = &screen->filter.debt;
    nanos deadline = time_now() + patience;
    size_t count = 0;

    for (uint64_t owed; (owed = debt->replies) && read_byte(screen, deadline, input); count++) {
        if (debt->replies < owed)
            deadline = time_now() + patience;
        else if (count > INPUT_QUEUE_BYTES && time_now() > deadline)
            break;
    }
    return count;
}

static void collect_debt(struct screen *screen, struct sorted_input *input)
{
    struct terminal_debt *debt = &screen->filter.debt;
    size_t count = read_replies(screen, 0, input);
    bool fenced = debt->reports || (debt->replies && debt->unfenced);

    if (fenced) {
        text_append(&screen->pending, FENCE, strlen(FENCE));
        debt->replies++;
        debt->positions++;
        debt->unfenced = false;
        screen_flush(screen);
    }
    count += read_replies(screen, PATIENCE, input);
    if (fenced && !debt->replies)
        input->replies.len = input->last_reply;
    if (count >= INPUT_QUEUE_BYTES)
        text_release(&input->typed);
}

/* Puts keys back in the terminal's input, before any that are there. Many hosts forbid it. */
static void return_typed(struct screen *screen, struct sorted_input *input, struct termios2 modes)
{
    if (ioctl(screen->fd, TIOCSTI, NULL) == 0 || errno != EFAULT)
        return notice("what you typed ahead was mixed with the terminal's replies, and is dropped");
    while (input->typed.len < INPUT_QUEUE_BYTES && read_byte(screen, 0, input))
        continue;
    replies_end(&screen->scanner, input);
    modes.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ISIG);
    ioctl(screen->fd, TCSETS2, &modes);
    for (size_t i = 0; i < input->typed.len; i++)
        ioctl(screen->fd, TIOCSTI, &input->typed.data[i]);
}

static void settle(struct screen *screen, const struct termios2 *modes)
{
    struct sorted_input input = {.replies = screen->replies};
    struct termios2 quiet = *modes;

    quiet.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    quiet.c_cc[VMIN] = quiet.c_cc[VTIME] = 0;
    ioctl(screen->fd, TCSETS2, &quiet);
    collect_debt(screen, &input);
    replies_end(&screen->scanner, &input);
    if (input.typed.len)
        return_typed(screen, &input, *modes);
    ioctl(screen->fd, TCSETS2, modes);
    text_release(&input.typed);
    screen->replies = input.replies;
    if (screen->replies.len > INPUT_QUEUE_BYTES)
        text_release(&screen->replies);
}

bool screen_hand_over(struct screen *screen, enum terminal_holder holder)
{
    struct terminal_debt *debt = &screen->filter.debt;
    enum terminal_holder before = screen->filter.use.holder;
    struct termios2 modes;

    screen->filter.use.holder = holder;
    screen_add(screen, "", 0);
    if (holder == HOLDER_GUEST)
        return before == HOLDER_SHELL ? screen->filter.picture.is_taken
                                      : before != holder && screen->filter.picture.is_alternate;
    screen_flush(screen);
    if (holder == HOLDER_PROMPT)
        return false;
    if ((debt->replies || debt->reports) && in_foreground(screen) &&
        ioctl(screen->fd, TCGETS2, &modes) == 0)
        settle(screen, &modes);
    *debt = (struct terminal_debt){0};
    return false;
}

bool screen_is_taken(const struct screen *screen)
{
    return screen->filter.picture.is_taken && screen->filter.use.holder != HOLDER_SHELL;
}
