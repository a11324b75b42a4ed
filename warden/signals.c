/* The signals that come to the warden: passed to the guest, or acted on for job control. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/host/helper.h"
#include "warden/confine/guests.h"
#include "warden/oversight/oversight.h"
#include "warden/sandbox.h"
#include "warden/services/plan.h"
#include "warden/terminal/terminal.h"

/* For the terminal, job control and children; and each that would end a run, and lose its work. */
static const int caught[] = {SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT,  SIGCHLD, SIGHUP,
                             SIGINT,   SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,  SIGALRM, SIGABRT,
                             SIGXCPU,  SIGPWR,  SIGPROF, SIGIO,   SIGVTALRM};

/* A stopped warden checks no limit, so the sandbox stops first. Returns once continued. */
static void suspend(int signal)
{
    sigset_t stop;

    sigemptyset(&stop);
    sigaddset(&stop, signal);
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

/* Under nohup, or in a script's background, a program would not have had it either. */
static bool caller_ignores(int signal)
{
    struct sigaction action;
    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void signal_ready(struct watch *watch, unsigned events)
{
    struct signalfd_siginfo info;

    if (read(watch->fd, &info, sizeof info) != sizeof info)
        return;
    int signal = (int)info.ssi_signo;
    if (signal == SIGCHLD) {
        helpers_check();
        return sandbox_check_sentry();
    }
    if (caller_ignores(signal) || (signal == SIGWINCH && terminal_resized()))
        return;
    /* Ctrl-C at the prompt means no, and then goes on to the guest. */
    if (signal == SIGINT && run_approver() == &terminal_approver)
        approval_answer(ANSWER_NO);
    if (signal_urges_end(signal) && !options->command[0]) {
        live_stop(0);
    } else if (signal_urges_end(signal) && sandbox_end_urged(signal)) {
        return;
    } else if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) {
        suspend(signal);
    } else {
        /* A terminal signals the whole job, and kill only the one process. */
        int event = info.ssi_code == SI_KERNEL ? -signal : signal;
        link_event(EVENT_SIGNAL, 0, 0, &event, sizeof event, -1);
    }
}

bool signal_urges_end(int signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

bool signals_urge_end(void)
{
    sigset_t pending;

    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT) ||
           sigismember(&pending, SIGHUP);
}

int signals_start(void)
{
    static struct watch signal_watch = {.ready = signal_ready};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
        sigaddset(&set, caught[i]);
    signal_watch.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    struct sigaction reap_by_hand = {.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP};
    if (signal_watch.fd < 0 || sigprocmask(SIG_SETMASK, &set, NULL) ||
        sigaction(SIGCHLD, &reap_by_hand, NULL))
        return -errno;
    return watch_set(&signal_watch, EPOLLIN);
}
