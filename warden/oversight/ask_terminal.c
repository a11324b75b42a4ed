#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/oversight.h"
#include "base/host/message.h"
#include "warden/oversight/approvers.h"
#include "warden/oversight/prompt.h"
#include "warden/services/link.h"
#include "warden/terminal/terminal.h"

static struct prompt prompt = {.fd = -1};
static answer_handler *on_answer;
static uint64_t hold_id;

static void tell_sentry(uint32_t news)
{
    link_event(EVENT_OVERSIGHT, ++hold_id, 0, &news, sizeof news, -1);
}

static void give_back(void)
{
    if (prompt.fd < 0)
        return;
    prompt_close();
    close(prompt.fd);
    prompt.fd = -1;
    terminal_take_back();
    message_hold(false);
    tell_sentry(OVERSIGHT_RELEASE);
}

static void answered(enum answer answer)
{
    give_back();
    on_answer(answer);
}

/* A job in the background stops, and the question is put again when it continues. */
static int pose(const struct question *question, answer_handler *done)
{
    int fd = terminal_open_own();
    if (fd < 0)
        return fd;
    if (!terminal_in_foreground(fd)) {
        close(fd);
        return terminal_stop_job(SIGTTIN) ? 0 : -EIO;
    }
    prompt =
        (struct prompt){fd, question->verb, question->subject, strlen(question->subject), answered};
    on_answer = done;
    terminal_borrow();
    message_hold(true);
    tell_sentry(OVERSIGHT_HOLD);
    return 0;
}

void terminal_approver_held(uint64_t id)
{
    if (prompt.fd < 0 || id != hold_id)
        return;
    hold_id++;
    if (prompt_open(&prompt))
        answered(ANSWER_NOBODY);
}

const struct approver terminal_approver = {"user", "you said no", NOBODY_TO_ASK, pose, give_back};
