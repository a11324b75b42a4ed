#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/host/message.h"
#include "warden/oversight/oversight.h"
#include "warden/oversight/prompt.h"
#include "warden/terminal/terminal.h"

static struct prompt prompt = {.fd = -1};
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

/* A job in the background stops, and the question is put again when it continues. */
static int pose(const struct question *question)
{
    int fd = terminal_open_own();
    if (fd < 0)
        return fd;
    if (!terminal_in_foreground(fd)) {
        close(fd);
        return terminal_stop_job(SIGTTIN) ? 0 : -EIO;
    }
    prompt = (struct prompt){fd, question->topic->verb, question->subject,
                             strlen(question->subject), approval_answer};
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
        approval_answer(ANSWER_NOBODY);
}

const struct approver terminal_approver = {"user", "you said no", NOBODY_TO_ASK, pose, give_back};
