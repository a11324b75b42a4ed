/* What the host tells the sentry: notifications, sorted by who made them, and deaths. */
#include "sentry/platform/platform.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sentry/platform/lane.h"

struct kernel_settings settings;
const struct platform_ops *platform_ops;

static void begin(struct host_thread *host, uint32_t sequence, enum host_wait wait,
                  const void *args)
{
    host->sequence = sequence;
    host->wait = wait;
    host->pinned_fds = 0;
    if (host->task)
        platform_ops->call(host, args);
    else
        host_dismiss(host);
}

/* A host signal withdrew the notification of a call that is still open, and it has come again. */
static void renew(struct host_thread *host, uint64_t notification)
{
    host_unpark(host);
    host->notification = notification;
    host->wait = IN_NOTIFICATION;
    if (host->reply_held)
        host_send_reply(host);
    else if (host->task)
        platform_ops->resume(host->task);
    else
        host_dismiss(host);
}

static void on_carrier(struct host_thread *host, const struct seccomp_notif *notification)
{
    uint32_t sequence = LOAD_SHARED(host->mailbox->sequence);
    if (unlikely(host->process->halting) && platform_ops->halt(host, notification->id))
        return;
    if (host->wait != NOT_IN_CALL) {
        renew(host, notification->id);
    } else if (sequence == host->sequence) {
        lane_answer(host->process->lane, notification->id, (long)host->mailbox);
    } else {
        host->notification = notification->id;
        begin(host, sequence, IN_NOTIFICATION, notification->data.args);
    }
}

bool platform_on_posted(pid_t host_tid)
{
    struct host_thread *host = host_thread_find(host_tid);
    if (!host || host->wait != NOT_IN_CALL || host->process->halting)
        return false;
    uint32_t sequence = LOAD_SHARED(host->mailbox->sequence);
    if (sequence == host->sequence)
        return false;
    begin(host, sequence, POLLING, host->mailbox->args);
    return true;
}

void platform_on_notification(struct lane *lane, const struct seccomp_notif *notification)
{
    const struct seccomp_data *data = &notification->data;
    pid_t tid = (pid_t)notification->pid;
    struct host_thread *host = host_thread_find(tid);
    if (host && host->process->lane != lane)
        host = NULL;

    if (data->nr == SYS_clone) {
        if (host)
            clone_on_request(host, notification->id, data->args[0]);
        else
            lane_on_template_clone(lane, notification);
    } else if (data->args[1] == HELLO_MAGIC && !(host && host->sequence == 0)) {
        if (data->args[0])
            clone_on_hello(lane, notification->id, tid, data->args[0]);
        else
            lane_on_blank_hello(lane, notification->id, tid, data->args[2]);
    } else if (host) {
        on_carrier(host, notification);
    } else {
        lane_answer(lane, notification->id, -ESRCH);
    }
}

/* Every guest process is the sentry's child, since the only clone allowed has CLONE_PARENT. */
static void reaped(const siginfo_t *info, const struct rusage *usage)
{
    struct host_process *process = host_process_find(info->si_pid);
    if (process) {
        process->counters = (struct usage){.max_rss_kib = usage->ru_maxrss,
                                           .minor_faults = usage->ru_minflt,
                                           .major_faults = usage->ru_majflt,
                                           .voluntary_switches = usage->ru_nvcsw,
                                           .involuntary_switches = usage->ru_nivcsw};
    } else {
        lanes_on_death(info->si_pid);
        clones_doubt();
    }
    if (info->si_code == CLD_KILLED && info->si_status == SIGKILL)
        platform_ops->process_killed(info->si_pid, process);
    else if (process)
        platform_ops->process_ended(process,
                                    info->si_code == CLD_EXITED ? SIGKILL : info->si_status, true);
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

int platform_init(const struct platform_ops *ops, int stub_fd, int arena_fd)
{
    static struct watch children = {.ready = children_changed};
    sigset_t set;
    platform_ops = ops;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    children.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return children.fd < 0 ? -errno : watch_set(&children, EPOLLIN) ?: lanes_init(stub_fd, arena_fd);
}
