/* The signals that come to the warden: passed to the guest, or acted on for job control. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/host/helper.h"
#include "base/host/signals.h"
#include "warden/changes/changes.h"
#include "warden/confine/guests.h"
#include "warden/oversight/oversight.h"
#include "warden/sandbox.h"
#include "warden/services/plan.h"
#include "warden/terminal/terminal.h"

/* For the terminal, job control and children; and each that would end a run, and lose its work. */
static const int caught[] = {SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT,   SIGCHLD, SIGHUP,
                             SIGINT,   SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,   SIGALRM, SIGABRT,
                             SIGXCPU,  SIGPWR,  SIGPROF, SIGIO,   SIGVTALRM, 0};

/* A stopped warden checks no limit, so the sandbox stops first. Returns once continued. */
static void suspend(int signal)
{
    sigset_t stop = SIGNAL_SET(signal);

    guests_freeze(FREEZE_JOB_CONTROL);
    if (run_approver() == &terminal_approver)
        approval_postpone();
    terminal_release();
    raise(signal); /* the same one, for the shell to report */
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    terminal_resume();
    guests_thaw(FREEZE_JOB_CONTROL);
}

static void suspend_flushed(void)
{
    suspend(SIGTSTP);
}

static void signal_ready(struct watch *watch, unsigned events)
{
    struct signalfd_siginfo info;

    if (read(watch->fd, &info, sizeof info) != sizeof info)
        return;
    int signal = (int)info.ssi_signo;
    sigset_t ending = SIGNAL_SET(ENDING_SIGNALS);
    if (signal == SIGCHLD) {
        helpers_check();
        return sandbox_check_sentry();
    }
    /* A program would not have had one that the caller ignores. */
    if (signal_is_ignored(signal) || (signal == SIGWINCH && terminal_resized()))
        return;
    /* Ctrl-C at the prompt means no, and then goes on to the guest. */
    if (signal == SIGINT && run_approver() == &terminal_approver)
        approval_answer(ANSWER_NO);
    if (sigismember(&ending, signal) && !options->command[0]) {
        live_stop(0);
    } else if (sigismember(&ending, signal) && changes_handed_over()) {
        sandbox_cut_short(signal);
    } else if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) {
        if (signal != SIGTSTP || !options->home || options_live(options) ||
            !changes_flush_frozen(suspend_flushed))
            suspend(signal);
    } else {
        /* A terminal signals the whole job, and kill only the one process. */
        int event = info.ssi_code == SI_KERNEL ? -signal : signal;
        link_event(EVENT_SIGNAL, 0, 0, &event, sizeof event, -1);
    }
}

int signals_start(void)
{
    static struct watch signal_watch = {.ready = signal_ready};
    sigset_t set = signal_set(caught);

    signal_watch.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    struct sigaction reap_by_hand = {.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP};
    if (signal_watch.fd < 0 || sigprocmask(SIG_SETMASK, &set, NULL) ||
        sigaction(SIGCHLD, &reap_by_hand, NULL))
        return -errno;
    return watch_set(&signal_watch, EPOLLIN);
}
