#include "warden/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/loop.h"
#include "warden/confine/guests.h"
#include "warden/services.h"

/* For the terminal, job control and children; and each that would end a run, and lose its work. */
static const int caught[] = {SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT,  SIGCHLD, SIGHUP,
                             SIGINT,   SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,  SIGALRM, SIGABRT,
                             SIGXCPU,  SIGPWR,  SIGPROF, SIGIO,   SIGVTALRM};

static struct watch signal_watch;
static void (*on_child)(void);
static bool (*on_end_urged)(int signal);

/* A stopped warden checks no limit, so the sandbox stops first. Returns once continued. */
static void suspend(int signal)
{
    sigset_t stop;

    sigemptyset(&stop);
    sigaddset(&stop, signal);
    guests_freeze(FREEZE_JOB_CONTROL);
    services_suspend();
    raise(signal); /* the same one, for the shell to report */
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    services_resume();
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
        on_child();
    } else if (caller_ignores(signal) || services_signal(signal) ||
               (signal_urges_end(signal) && on_end_urged(signal))) {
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

int signals_start(void (*child_ended)(void), bool (*end_urged)(int signal))
{
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
        sigaddset(&set, caught[i]);
    on_child = child_ended;
    on_end_urged = end_urged;
    signal_watch = (struct watch){
        .fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK),
        .ready = signal_ready,
    };

    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    struct sigaction reap_by_hand = {.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP};
    if (signal_watch.fd < 0 || sigprocmask(SIG_SETMASK, &set, NULL) ||
        sigaction(SIGCHLD, &reap_by_hand, NULL))
        return -errno;
    return watch_set(&signal_watch, EPOLLIN);
}
