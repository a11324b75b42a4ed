#include "warden/oversight/prompt.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/words.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/timer.h"
#include "warden/terminal/terminal.h"

/* A guest can withdraw a harmless question, and put another just as the user says yes. */
#define SECOND_THOUGHTS (2 * SECOND)

/* Rows that the subject may not use, so that the whole prompt is on the screen. */
#define FRAME_ROWS 7

enum stage {
    STAGE_CLOSED,
    STAGE_SETTLING, /* until the input is silent */
    STAGE_DRAWING,
    STAGE_READING,
};

static struct {
    enum stage stage;
    struct prompt what;
    struct watch terminal;
    struct timer silence;
    struct termios2 modes_before;
    struct text drawing;
    size_t drawn;
    char *withdrawn;  /* the last subject that was */
    nanos not_before; /* for any other */
} prompt;

/* No key but erase edits the line, so nothing can rub out the start of a terminal's reply. */
static void set_modes(bool by_line)
{
    struct termios2 modes = prompt.modes_before;

    modes.c_iflag = ICRNL | IUTF8;
    modes.c_oflag = OPOST | ONLCR;
    modes.c_lflag = ISIG | (by_line ? ICANON | ECHO | ECHOE | ECHOCTL : 0);
    memset(modes.c_cc, _POSIX_VDISABLE, sizeof modes.c_cc);
    modes.c_cc[VINTR] = CINTR;
    modes.c_cc[VSUSP] = CSUSP;
    modes.c_cc[VEOF] = CEOF;
    modes.c_cc[VERASE] = CERASE;
    modes.c_cc[VMIN] = 1;
    ioctl(prompt.terminal.fd, TCSETS2, &modes);
    ioctl(prompt.terminal.fd, TCFLSH, TCIFLUSH);
}

static void shut(const char *last_words)
{
    enum stage stage = prompt.stage;
    int fd = prompt.terminal.fd;

    prompt.stage = STAGE_CLOSED;
    if (stage == STAGE_CLOSED)
        return;
    if (terminal_in_foreground(fd)) {
        if (stage >= STAGE_DRAWING)
            dprintf(fd, "%s", last_words);
        ioctl(fd, TCFLSH, TCIFLUSH); /* half an answer is not for the guest, or the shell */
        ioctl(fd, TCSETS2, &prompt.modes_before);
    }
    timer_cancel(&prompt.silence);
    watch_stop(&prompt.terminal);
    text_release(&prompt.drawing);
}

void prompt_close(void)
{
    if (prompt.stage >= STAGE_DRAWING) {
        free(prompt.withdrawn);
        prompt.withdrawn = strdup(prompt.what.subject);
        prompt.not_before = time_now() + SECOND_THOUGHTS;
    }
    shut("\e[0m(withdrawn)\n");
}

static void conclude(enum answer answer)
{
    shut("");
    /* A refusal has its own notice. */
    if ((answer == ANSWER_ONCE || answer == ANSWER_ALWAYS) && messaging.must_wait &&
        messaging.must_wait())
        notice("you let the sandbox %s %s (%s)", prompt.what.verb, prompt.what.subject,
               answer_names[answer]);
    prompt.what.done(answer);
}

static void enter(enum stage stage, unsigned events)
{
    prompt.stage = stage;
    if (watch_set(&prompt.terminal, events))
        conclude(ANSWER_NOBODY);
}

static void settle(void)
{
    bool same = prompt.withdrawn && strcmp(prompt.withdrawn, prompt.what.subject) == 0;

    set_modes(false);
    timer_arm(&prompt.silence, MAX(time_now() + PROMPT_SILENCE, same ? 0 : prompt.not_before));
    enter(STAGE_SETTLING, EPOLLIN);
}

static size_t room_for_subject(void)
{
    struct winsize size;

    if (ioctl(prompt.terminal.fd, TIOCGWINSZ, &size) || !size.ws_row || !size.ws_col)
        size = (struct winsize){.ws_row = 24, .ws_col = 80};
    return MIN((size_t)MAX(size.ws_row - FRAME_ROWS, 1) * size.ws_col, PROMPT_SUBJECT_MAX);
}

static void compose(struct timer *timer)
{
    size_t len = prompt.what.subject_len, shown = MIN(len, room_for_subject());
    struct text *out = &prompt.drawing;

    text_release(out);
    text_printf(out, "%s" PROMPT_COLOURS "cordon: the sandbox asks to %s\e[0m\n", PROMPT_RESET,
                prompt.what.verb);
    text_printf(out, PROMPT_COLOURS "  %.*s\e[0m\n", (int)shown, prompt.what.subject);
    if (shown < len)
        text_printf(out, PROMPT_COLOURS "and %zu more characters, which do not fit\e[0m\n",
                    len - shown);
    text_printf(out, PROMPT_COLOURS "Allow? [y] once, [a] always, [N] no:\e[0m ");
    prompt.drawn = 0;
    if (out->failed)
        conclude(ANSWER_NOBODY);
    else
        enter(STAGE_DRAWING, EPOLLOUT);
}

/* The end is drawn only once the line is listened to, so that no quick answer is lost. */
static void draw(void)
{
    set_modes(true);
    ssize_t count = write(prompt.terminal.fd, prompt.drawing.data + prompt.drawn,
                          prompt.drawing.len - prompt.drawn);

    if (count < 0 && errno != EAGAIN)
        conclude(ANSWER_NOBODY);
    else if ((prompt.drawn += MAX(count, 0)) == prompt.drawing.len)
        enter(STAGE_READING, EPOLLIN);
}

static void interpret(char *line)
{
    static const struct {
        const char *word;
        enum answer answer;
    } words[] = {
        {"y", ANSWER_ONCE},    {"yes", ANSWER_ONCE}, {"o", ANSWER_ONCE},
        {"once", ANSWER_ONCE}, {"a", ANSWER_ALWAYS}, {"always", ANSWER_ALWAYS},
        {"n", ANSWER_NO},      {"no", ANSWER_NO},    {"", ANSWER_NO},
    };
    const char *word = word_typed(line);

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcmp(word, words[i].word) == 0)
            return conclude(words[i].answer);
    settle();
}

static void terminal_ready(struct watch *watch, unsigned events)
{
    char line[TERMINAL_READ_MAX + 1] = "";

    if (prompt.stage == STAGE_DRAWING)
        return draw();
    ssize_t len = read(watch->fd, line, sizeof line - 1);
    if ((events & EPOLLHUP) || (len < 0 && errno != EAGAIN))
        conclude(ANSWER_NOBODY);
    else if (len >= 0 && prompt.stage == STAGE_SETTLING)
        settle();
    else if (len >= 0)
        interpret(line);
}

int prompt_open(const struct prompt *what)
{
    if (ioctl(what->fd, TCGETS2, &prompt.modes_before))
        return -errno;
    prompt.what = *what;
    prompt.terminal = (struct watch){.fd = what->fd, .ready = terminal_ready};
    prompt.silence.fire = compose;
    settle();
    return 0;
}
