/*
 * A process ends in three steps. process_kill settles its fate; its teardown frees the tasks and
 * orders the host process to exit; and it becomes a zombie once nothing can run it any more. Its
 * address space is freed only when the host has reaped that, whatever the guest has said.
 */
#include "sentry/task/exit.h"

#include "sentry/task/jobs.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/ptrace.h"
#include "vfs/core/dentry.h"
#include "vfs/tty/terminal.h"

void process_collect(struct process *process)
{
    usage_add(&process->parent->children_usage, &process->past_usage);
    usage_add(&process->parent->children_usage, &process->children_usage);
    process_free(process);
}

/* Tells the parent of a zombie, or frees it if nobody will ever wait for it. */
static void announce_death(struct process *process)
{
    struct process *parent = process->parent;
    bool unwanted = !parent;
    if (parent) {
        struct signal_action action = signal_action(parent, SIGCHLD);
        bool ignored = process->exit_signal == SIGCHLD && action.handler == HANDLER_IGNORE;
        unwanted = ignored || (process->exit_signal == SIGCHLD && (action.flags & SA_NOCLDWAIT));
        jobs_tell_parent(process, ignored ? 0 : process->exit_signal, process->exit_status);
    }
    if (unwanted)
        process_free(process);
}

static struct process *find_adopter(const struct process *process)
{
    struct process *ancestor = process->parent;
    while (ancestor && !(ancestor->subreaper && ancestor->state < PROCESS_DYING))
        ancestor = ancestor->parent;
    return ancestor ?: process->ids.pid == INIT_PID ? NULL : process_find(INIT_PID);
}

static void give_up_children(struct process *process)
{
    struct process *adopter = list_empty(&process->children) ? NULL : find_adopter(process);
    list_for_each(child, &process->children, struct process, sibling) {
        process_set_parent(child, adopter);
        child->exit_signal = SIGCHLD;
        list_for_each(t, &child->tasks, struct task, link) {
            if (t->parent_death_signal)
                signal_process(child, &(siginfo_t){.si_signo = t->parent_death_signal,
                                                   .si_pid = process->ids.pid});
        }
        jobs_on_link_broken(&child->ids, &process->ids);
        if (child->state == PROCESS_ZOMBIE)
            announce_death(child);
    }
}

void process_become_zombie(struct process *process)
{
    process->state = PROCESS_ZOMBIE;
    process->vfork_parent = 0;
    lifecycle_notify(zombie, process);
    give_up_children(process);
    if (process->parent)
        jobs_on_link_broken(&process->ids, &process->parent->ids);
    if (process->ids.sid == process->ids.pid)
        terminal_session_ended(process->ids.sid);
    wait_wake(&process->exited, WAIT_ANY);
    if (process->on_exit)
        process->on_exit(process->exit_context, process->exit_status);
    announce_death(process);
}

void process_leave_mm(struct process *process)
{
    struct mm *mm = process->mm;
    process->past_usage = process_usage(process);
    process->mm = NULL;
    bool owned = mm->owner == process->ids.pid;
    if (--mm->users) {
        mm->owner = owned ? 0 : mm->owner;
        list_for_each(host, &mm->host.threads, struct host_thread, link) {
            if (host->state == HOST_BUSY && !host->task && !mm->host.gone)
                host_release(host);
        }
    } else if (!mm->host.lane) {
        mm_free(mm);
    } else {
        process->unreaped_mms += owned;
        mm->heir = process_parent_pid(process);
        if (!mm->host.gone)
            host_process_doom(&mm->host);
    }
}

/* A process that could still touch memory that others share is no zombie until the host reaps it.
 */
static void dismantle(struct process *process)
{
    struct mm *mm = process->mm;
    bool inert = true;
    list_remove(&process->teardown.link);
    lifecycle_notify(exit, process);
    list_for_each(t, &process->tasks, struct task, link) {
        struct host_thread *host = t->host;
        task_detach(t);
        inert = inert && host->wait != NOT_IN_CALL && !host->holds_futexes;
        task_free(t);
    }
    signals_on_process_exit(process);
    ptrace_on_process_exit(process);
    dentry_unhold(TAKE(process->exe.dentry), HOLD_RUNNING);

    bool linger = !inert && mm->users == 1 && mm->host.lane;
    process_leave_mm(process);
    if (linger)
        mm->last_user = process;
    else if (!process->awaits_cause)
        process_become_zombie(process);
}

static void tear_down(struct work *work)
{
    dismantle(container_of(work, struct process, teardown));
}

void process_kill(struct process *process, int status)
{
    if (process->state >= PROCESS_DYING)
        return;
    jobs_set_state(process, PROCESS_DYING);
    process->exit_status = status;
    process->teardown.run = tear_down;
    loop_schedule(&process->teardown);
}

void task_exit(struct task *t)
{
    struct process *process = t->process;
    struct host_thread *host = t->host;
    task_detach(t);
    task_free(t);
    host_release(host);
    jobs_check_stop(process);
}

static void end_at_once(struct process *process, int signal, bool seen)
{
    if (!seen)
        process_set_parent(process, NULL);
    process_kill(process, signal);
    dismantle(process);
}

void task_abandon(struct task *t, bool seen)
{
    if (t->process->task_count > 1)
        task_exit(t);
    else
        end_at_once(t->process, SIGKILL, seen);
}

void mm_ended(struct host_process *gone, int signal, bool seen)
{
    struct mm *mm = mm_of(gone);
    mm->host.gone = true;
    list_for_each(host, &mm->host.threads, struct host_thread, link) {
        if (host->task)
            end_at_once(host->task->process, signal, seen);
    }

    struct process *owner = process_find(mm->owner);
    struct process *heir = process_find(mm->heir);
    if (owner && owner->unreaped_mms) {
        usage_add(&owner->past_usage, &mm->host.counters);
        if (--owner->unreaped_mms == 0 && owner->parent && owner->state == PROCESS_ZOMBIE)
            wait_wake(&owner->parent->child_changed, WAIT_ANY);
    } else if (heir) {
        usage_add(&heir->children_usage, &mm->host.counters);
    }
    if (mm->last_user && !mm->last_user->awaits_cause)
        process_become_zombie(mm->last_user);
    mm_free(mm);
}
