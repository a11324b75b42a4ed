/* Ending, and waiting for children. */
#include <fcntl.h>
#include <limits.h>
#include <sys/wait.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/exit.h"
#include "sentry/task/jobs.h"
#include "sentry/task/pidfd.h"
#include "sentry/task/ptrace.h"

#define WAIT_CHILD_KINDS (__WNOTHREAD | __WALL | __WCLONE)

long sys_exit_group(struct task *t, const union arg *a)
{
    process_kill(t->process, W_EXITCODE(a[0].i & 0xff, 0));
    return -EDONE;
}

long sys_exit(struct task *t, const union arg *a)
{
    if (t->process->task_count == 1)
        return sys_exit_group(t, a);
    task_exit(t);
    return -EDONE;
}

struct wait_request {
    idtype_t type; /* P_ALL, P_PID or P_PGID */
    pid_t id;
    unsigned options;
    guest_ptr rusage;

    /* The outcome, if `info.si_pid` is not 0. */
    siginfo_t info;
    int status;
};

static bool is_another_threads(const struct process *child)
{
    const struct task *maker = task_find(child->maker);
    return maker && maker->process == child->parent && &maker->caller != caller;
}

static bool matches(const struct process *child, const struct wait_request *request)
{
    if ((request->options & __WNOTHREAD) && is_another_threads(child))
        return false;
    bool is_clone = child->exit_signal != SIGCHLD;
    if (!(request->options & __WALL) && is_clone != !!(request->options & __WCLONE))
        return false;
    if (child->state == PROCESS_ZOMBIE && !(request->options & WEXITED))
        return false;
    return request->type == P_ALL ||
           request->id == (request->type == P_PID ? child->ids.pid : child->ids.pgid);
}

static bool has_news(const struct process *child, unsigned options)
{
    if (child->state == PROCESS_ZOMBIE)
        return true;
    return child->stop_report &&
           (options & (WIFCONTINUED(child->stop_report) ? WCONTINUED : WSTOPPED));
}

static int take_news(struct process *child, struct wait_request *request)
{
    bool dead = child->state == PROCESS_ZOMBIE;
    /* Its peak memory is known only to the host, which is about to finish with it. */
    if (dead && request->rusage.raw && child->unreaped_mms)
        return call_wait_uninterruptible(&child->parent->child_changed);

    struct rusage rusage;
    if (request->rusage.raw) {
        struct usage usage = process_usage(child);
        usage_add(&usage, &child->children_usage);
        rusage = usage_to_rusage(&usage);
    }
    request->status = dead ? child->exit_status : child->stop_report;
    request->info = jobs_describe(child, request->status);
    if (!(request->options & WNOWAIT)) {
        child->stop_report = 0;
        if (dead)
            process_collect(child);
    }
    return copy_optional_out(request->rusage, &rusage, sizeof rusage);
}

static void take_trace_news(struct tracing *tracing, struct wait_request *request)
{
    int status = request->status = tracing->report;
    siginfo_t *info = &request->info;
    *info = (siginfo_t){.si_signo = SIGCHLD, .si_code = CLD_TRAPPED, .si_pid = tracing->tid};
    info->si_status = status >> 8;
    if (tracing->task) {
        info->si_uid = tracing->task->caller.cred->uid;
    } else {
        info->si_code = WIFEXITED(status) ? CLD_EXITED : CLD_KILLED;
        info->si_status = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
    }
    if (request->options & WNOWAIT)
        return;
    tracing->report = 0;
    if (!tracing->task)
        ptrace_detach(tracing);
}

/* True if a tracee has a stop, or its end, to report. */
static bool take_trace_stop(struct process *process, struct wait_request *request, bool *any)
{
    list_for_each(tracing, &process->tracees, struct tracing, link) {
        if (tracing->task) {
            tracing->tid = tracing->task->tid;
            tracing->pgid = tracing->task->process->ids.pgid;
        }
        if (request->type != P_ALL &&
            request->id != (request->type == P_PID ? tracing->tid : tracing->pgid))
            continue;
        *any = true;
        if (tracing->task ? tracing->report != 0 : (request->options & WEXITED) != 0) {
            take_trace_news(tracing, request);
            return true;
        }
    }
    return false;
}

static int wait_for_child(struct process *process, struct wait_request *request)
{
    bool any = false;
    if (take_trace_stop(process, request, &any))
        return 0;

    /* One that is named is found without a walk. */
    bool named = request->type == P_PID;
    struct process *child =
        named ? process_find(request->id) : list_first(&process->children, struct process, sibling);
    for (; child; child = named ? NULL : list_next(&process->children, child, sibling)) {
        if (child->parent != process || !matches(child, request))
            continue;
        if (has_news(child, request->options))
            return take_news(child, request);
        any = true;
    }
    if (!any)
        return -ECHILD;
    return request->options & WNOHANG ? 0 : call_wait(&process->child_changed, WAIT_ANY);
}

long sys_wait4(struct task *t, const union arg *a)
{
    pid_t pid = a[0].i;
    if (a[2].u & ~(WNOHANG | WUNTRACED | WCONTINUED | WAIT_CHILD_KINDS))
        return -EINVAL;
    if (pid == INT_MIN)
        return -ESRCH;
    struct wait_request request = {.type = pid > 0 ? P_PID : pid == -1 ? P_ALL : P_PGID,
                                   .id = pid > 0 ? pid : -pid ?: t->process->ids.pgid,
                                   .options = a[2].u | WEXITED,
                                   .rusage = a[3].ptr};
    int error = wait_for_child(t->process, &request);
    if (!error && request.info.si_pid && a[1].ptr.raw)
        error = copy_out(a[1].ptr, &request.status, sizeof request.status);
    return error ?: request.info.si_pid;
}

/* Returns whether the descriptor is non-blocking, or -errno. */
static int aim_at_pidfd(struct task *t, struct wait_request *request)
{
    struct file *file = task_pin_file(t, 0, request->id);
    struct process *process;
    int error = file ? pidfd_process(file, &process) : -EBADF;
    if (error)
        return error == -ESRCH ? -ECHILD : error;
    request->type = P_PID;
    request->id = process->ids.pid;
    return !!(file->flags & O_NONBLOCK);
}

long sys_waitid(struct task *t, const union arg *a)
{
    const unsigned changes = WEXITED | WSTOPPED | WCONTINUED;
    struct wait_request request = {
        .type = a[0].u, .id = a[1].i, .options = a[3].u, .rusage = a[4].ptr};
    if ((a[3].u & ~(changes | WNOHANG | WNOWAIT | WAIT_CHILD_KINDS)) || !(a[3].u & changes) ||
        a[0].u > P_PIDFD || (request.type != P_ALL && request.id < (request.type == P_PID)))
        return -EINVAL;
    if (request.type == P_PGID && !request.id)
        request.id = t->process->ids.pgid;
    int nonblocking = request.type == P_PIDFD ? aim_at_pidfd(t, &request) : 0;
    if (nonblocking < 0)
        return nonblocking;

    int error = wait_for_child(t->process, &request);
    if (error)
        return error == -EWAIT && nonblocking ? -EAGAIN : error;
    return copy_optional_out(a[2].ptr, &request.info, offsetof(siginfo_t, si_status) + sizeof(int));
}
