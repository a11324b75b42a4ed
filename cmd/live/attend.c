#include "cmd/live/attend.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "base/host/words.h"
#include "base/loop.h"
#include "base/timer.h"
#include "warden/oversight/prompt.h"
#include "warden/terminal/terminal.h"

/* Nothing tells a process that it has been brought to the foreground. */
#define LOOK_AGAIN (100 * MILLISECOND)

static int terminal = -1;

/* The question at hand. */
static struct {
    int64_t number; /* 0 if there is none */
    struct prompt prompt;
    const struct distractions *shown_for; /* NULL until it is shown */
    bool answered;
    enum answer answer;
} question;

void attend_start(struct live_call *call)
{
    terminal = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    /* The first reply is left unread: it may hold a question. */
    if (terminal >= 0 && live_send(call) == 0)
        poll(&(struct pollfd){call->socket, POLLIN, 0}, 1, -1);
}

/* Of the clients in one pipeline, only one may prompt. /dev/tty is one file for all terminals. */
static bool lock_terminal(int command)
{
    for (int fd = 0; fd < 3; fd++)
        if (isatty(fd) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return lockf(fd, command, 0) == 0;
    return true;
}

static void take_answer(enum answer answer)
{
    question.answered = true;
    question.answer = answer;
}

static void forget_question(void)
{
    prompt_close();
    if (question.shown_for) {
        question.shown_for->lend_screen(false);
        lock_terminal(F_ULOCK);
    }
    message_hold(false);
    free((char *)question.prompt.verb);
    free((char *)question.prompt.subject);
    memset(&question, 0, sizeof question);
}

static void take_question(struct fields reply)
{
    forget_question();
    if (!(question.number = fields_number(reply, "question", 0)))
        return;
    question.prompt = (struct prompt){terminal, word_printf("%s", fields_get(reply, "verb") ?: ""),
                                      word_printf("%s", fields_get(reply, "subject") ?: ""),
                                      (size_t)fields_number(reply, "length", 0), take_answer};
    message_hold(true);
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;
}

static void read_news(struct live_call *call)
{
    while (call->socket >= 0 && (live_reply_waits(call) || is_readable(call->socket))) {
        if (live_receive(call)) {
            forget_question();
            close(call->socket);
            call->socket = -1;
        } else if (fields_get(call->reply, "notice")) {
            notice("%s", fields_get(call->reply, "notice"));
        } else {
            take_question(call->reply);
        }
    }
}

static void send_answer(const char *sandbox)
{
    AUTO_CALL struct live_call call = live_call_new(sandbox, "answer");

    fields_add_number(&call.request, "question", question.number);
    fields_add(&call.request, "answer", answer_names[question.answer]);
    int error = live_ask(&call);
    forget_question();
    if (error)
        complain(error, "your answer was not taken: %s", live_explain(&call, error));
}

static void wake(struct watch *watch, unsigned events)
{
}

static void ring(struct timer *timer)
{
}

/* Until the prompt has moved on, either descriptor is readable, or a signal has come. */
static void wait_for_change(int socket, const struct distractions *distractions)
{
    static bool has_loop;
    struct watch watches[] = {{socket, .ready = wake}, {distractions->fd, .ready = wake}};
    struct timer timer = {.fire = ring};
    sigset_t before;

    if (!has_loop) {
        loop_lock();
        has_loop = loop_init() == 0;
    }
    if (!has_loop || watch_set(&watches[0], EPOLLIN) || watch_set(&watches[1], EPOLLIN))
        exit(complain(STATUS_FAILED, "cannot wait for an answer"));
    if (!question.shown_for && terminal_in_foreground(terminal) && lock_terminal(F_TLOCK)) {
        question.shown_for = distractions;
        distractions->lend_screen(true);
        if (prompt_open(&question.prompt))
            take_answer(ANSWER_NO);
    }
    timer_arm(&timer, time_now() + LOOK_AGAIN);
    sigprocmask(SIG_SETMASK, distractions->mask, &before);
    loop_turn();
    sigprocmask(SIG_SETMASK, &before, NULL);
    timer_cancel(&timer);
    watch_stop(&watches[0]);
    watch_stop(&watches[1]);
}

void attend_serve(struct live_call *call, const struct distractions *distractions)
{
    for (read_news(call); question.number; read_news(call)) {
        if (is_readable(distractions->fd)) {
            forget_question();
            return;
        }
        wait_for_change(call->socket, distractions);
        if (distractions->interrupted()) {
            prompt_close();
            take_answer(ANSWER_NO);
        }
        if (question.answered)
            send_answer(call->sandbox);
    }
}
