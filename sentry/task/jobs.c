#include "sentry/task/jobs.h"

#include <sys/wait.h>

#include "vfs/tty/terminal.h"

#define STATUS_CONTINUED 0xffff

static size_t stopped_count;

struct process *jobs_find_group(pid_t pgid)
{
    list_for_each(process, &all_processes, struct process, link) {
        if (process->ids.pgid == pgid)
            return process;
    }
    return NULL;
}

/* Such a parent is taken to be the shell that can continue the child's job. */
static bool is_job_link(const struct job_ids *child, const struct job_ids *parent)
{
    return child->pgid != parent->pgid && child->sid == parent->sid;
}

bool jobs_group_orphaned(pid_t pgid)
{
    list_for_each(process, &all_processes, struct process, link) {
        if (process->ids.pgid == pgid && process->state != PROCESS_ZOMBIE && process->parent &&
            is_job_link(&process->ids, &process->parent->ids))
            return false;
    }
    return true;
}

void jobs_on_link_broken(const struct job_ids *child, const struct job_ids *parent)
{
    if (!stopped_count || !is_job_link(child, parent) || !jobs_group_orphaned(child->pgid))
        return;
    list_for_each(process, &all_processes, struct process, link) {
        if (process->ids.pgid == child->pgid && process->state == PROCESS_STOPPED) {
            signal_group(child->pgid, &(siginfo_t){.si_signo = SIGHUP, .si_code = SI_KERNEL});
            signal_group(child->pgid, &(siginfo_t){.si_signo = SIGCONT, .si_code = SI_KERNEL});
            return;
        }
    }
}

void jobs_set_state(struct process *process, enum process_state state)
{
    stopped_count += (state == PROCESS_STOPPED) - (process->state == PROCESS_STOPPED);
    process->state = state;
    process->stopping_signal = process->stop_report = 0;
}

siginfo_t jobs_describe(const struct process *child, int status)
{
    siginfo_t info = {.si_signo = SIGCHLD};
    info.si_pid = child->ids.pid;
    info.si_uid = child->cred->uid;
    info.si_utime = child->past_usage.user / CLOCK_TICK;
    info.si_stime = child->past_usage.system / CLOCK_TICK;
    if (WIFCONTINUED(status)) {
        info.si_code = CLD_CONTINUED;
        info.si_status = SIGCONT;
    } else if (WIFSTOPPED(status)) {
        info.si_code = CLD_STOPPED;
        info.si_status = WSTOPSIG(status);
    } else if (WIFSIGNALED(status)) {
        info.si_code = CLD_KILLED;
        info.si_status = WTERMSIG(status);
    } else {
        info.si_code = CLD_EXITED;
        info.si_status = WEXITSTATUS(status);
    }
    return info;
}

void jobs_tell_parent(const struct process *child, int signal, int status)
{
    siginfo_t info = jobs_describe(child, status);
    info.si_signo = signal;
    wait_wake(&child->parent->child_changed, WAIT_ANY);
    if (signal)
        signal_process(child->parent, &info);
}

static void report(struct process *process, int status)
{
    process->stop_report = status;
    if (!process->parent)
        return;
    struct signal_action action = signal_action(process->parent, SIGCHLD);
    bool wanted = action.handler != HANDLER_IGNORE && !(action.flags & SA_NOCLDSTOP);
    jobs_tell_parent(process, wanted ? SIGCHLD : 0, status);
}

void jobs_check_stop(struct process *process)
{
    int signal = process->stopping_signal;
    if (!signal)
        return;
    list_for_each(t, &process->tasks, struct task, link) {
        if (!t->in_call)
            return;
    }
    process->stopping_signal = 0;
    report(process, W_STOPCODE(signal));
}

static void alert_tasks(struct process *process)
{
    list_for_each(t, &process->tasks, struct task, link)
        signal_alert(t);
}

void jobs_stop(struct process *process, int signal)
{
    /* Nobody would continue an orphaned group, unless that is the caller's shell. */
    if (signal != SIGSTOP && jobs_group_orphaned(process->ids.pgid) &&
        !(signal == SIGTSTP && terminal_suspend(&process->ids)))
        return;
    jobs_set_state(process, PROCESS_STOPPED);
    process->stopping_signal = signal;
    alert_tasks(process);
}

void jobs_continue(struct process *process)
{
    if (process->state != PROCESS_STOPPED)
        return;
    jobs_set_state(process, PROCESS_RUNNING);
    alert_tasks(process);
    report(process, STATUS_CONTINUED);
}
