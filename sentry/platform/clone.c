/*
 * The host's `clone` is the one call that the sentry lets a guest make, and it never learns the
 * result. So a child is counted before its clone is let through, and nothing that the guest says
 * takes a child off the count.
 *
 * The host starts a clone again if a stop interrupts it, which looks just like a guest that wants
 * two children for one grant. The second is let through as well, and the first counts as a stray
 * until the warden has looked.
 */
#include <errno.h>
#include <sys/wait.h>

#include "sentry/platform/host.h"
#include "sentry/platform/lane.h"

#define HELLO_PATIENCE (2 * SECOND)

static struct list awaited;

static void end_grant(struct host_thread *child)
{
    if (child->grantor)
        child->grantor->granted = NULL;
    child->grantor = NULL;
}

void clone_grant(struct host_thread *parent, struct host_thread *child)
{
    if (parent->granted) {
        end_grant(parent->granted);
        clones_doubt();
    }
    parent->granted = child;
    child->grantor = parent;
    list_append(&awaited, &child->state_link);
}

static bool is_process(const struct host_thread *child)
{
    return !child->process->pid;
}

static int let_through(struct call *call)
{
    struct host_thread *parent = container_of(call, struct host_thread, cloning);
    struct host_thread *child = parent->granted;
    bool granted = child && parent->clone_flags ==
                                (is_process(child) ? HOST_CLONE_PROCESS : HOST_CLONE_THREAD);
    int error = !granted ? -EAGAIN : child->cloned ? host_check_room() : 0;

    if (error) {
        if (!call_is_wait(error))
            lane_answer(parent->process->lane, parent->cloning_in, -EAGAIN);
        return error;
    }
    if (child->cloned)
        host_count_stray();
    child->cloned = true;
    if (is_process(child))
        child->process->fds = parent->process->fds;
    lane_answer(parent->process->lane, parent->cloning_in, ANSWER_CONTINUE);
    return 0;
}

void clone_on_request(struct host_thread *parent, uint64_t notification, uint64_t flags)
{
    parent->cloning_in = notification;
    parent->clone_flags = flags;
    call_run(&parent->cloning, let_through);
}

void clones_forget_fd(const struct host_process *process, int fd)
{
    list_for_each(child, &awaited, struct host_thread, state_link) {
        if (is_process(child) && (!child->grantor || child->grantor->process == process))
            child->process->fds.ids[fd] = 0;
    }
}

/* Every guest process is the sentry's child, and a thread is not. */
bool host_is_new_process(pid_t tid)
{
    siginfo_t info;
    return !host_process_find(tid) && waitid(P_PID, tid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void clone_on_hello(struct lane *lane, uint64_t notification, pid_t tid, uint64_t mailbox)
{
    list_for_each(child, &awaited, struct host_thread, state_link) {
        if ((uint64_t)child->mailbox != mailbox || !child->cloned || child->process->lane != lane)
            continue;
        if (is_process(child) ? !host_is_new_process(tid) : tgkill(child->process->pid, tid, 0) < 0)
            break;
        end_grant(child);
        list_remove(&child->state_link);
        if (is_process(child))
            platform_ops->process_started();
        host_thread_started(child, tid);
        lane_answer(lane, notification, (long)mailbox);
        return;
    }
    lane_answer(lane, notification, -ESRCH);
}

/* `seen` if the guest may know of the child, which must then be seen to die. */
static void abandon(struct host_thread *child, bool seen)
{
    if (child->cloned)
        host_count_stray();
    if (is_process(child)) {
        platform_ops->process_ended(child->process, SIGKILL, seen);
        return;
    }
    if (child->task)
        platform_ops->abandon(child->task, seen);
    host_thread_free(child);
}

void clone_on_failure(struct host_thread *parent)
{
    if (parent->granted)
        abandon(parent->granted, false);
}

static void abandon_overdue(struct thawed_timer *patience)
{
    struct host_thread *child;

    while ((child = list_first(&awaited, struct host_thread, state_link)) && child->overdue)
        abandon(child, true);
}

void clones_doubt(void)
{
    static struct thawed_timer patience = {.expired = abandon_overdue};
    list_for_each(child, &awaited, struct host_thread, state_link)
        child->overdue = true;
    if (!list_empty(&awaited))
        thawed_timer_start(&patience, HELLO_PATIENCE);
}
