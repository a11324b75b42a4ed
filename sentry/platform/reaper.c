/* Every guest process is the sentry's child, since the only clone allowed has CLONE_PARENT. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sentry/platform/lane.h"
#include "sentry/platform/oom.h"
#include "sentry/task/exit.h"

static void reaped(const siginfo_t *info, const struct rusage *usage)
{
    struct space *space = space_find(info->si_pid);
    if (space) {
        space->counters = (struct usage){.max_rss_kib = usage->ru_maxrss,
                                         .minor_faults = usage->ru_minflt,
                                         .major_faults = usage->ru_majflt,
                                         .voluntary_switches = usage->ru_nvcsw,
                                         .involuntary_switches = usage->ru_nivcsw};
    } else {
        lanes_on_death(info->si_pid);
        clones_doubt();
    }
    if (info->si_code == CLD_KILLED && info->si_status == SIGKILL)
        oom_on_killed(info->si_pid, space);
    else if (space)
        space_end(space, info->si_code == CLD_EXITED ? SIGKILL : info->si_status, true);
}

/* This holds the lock, so no copy can be aimed at a pid that the host has just made free. */
static void children_changed(struct watch *watch, unsigned events)
{
    struct signalfd_siginfo signal;
    if (read(watch->fd, &signal, sizeof signal) < 0)
        return;
    for (;;) {
        siginfo_t info = {0};
        struct rusage usage;
        if (syscall(SYS_waitid, P_ALL, 0, &info, WEXITED | WNOHANG, &usage) < 0 || !info.si_pid)
            return;
        reaped(&info, &usage);
    }
}

int reaper_init(void)
{
    static struct watch children = {.ready = children_changed};
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    children.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return children.fd < 0 ? -errno : watch_set(&children, EPOLLIN);
}
