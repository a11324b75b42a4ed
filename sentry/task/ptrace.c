#include "sentry/task/ptrace.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/heap.h"
#include "sentry/task/exit.h"
#include "sentry/task/syscall_table.h"

#define SYSCALL_STOP_BIT 0x80

static bool wants_event(const struct tracing *tracing, int event)
{
    return tracing->options >> event & 1;
}

static void stop(struct tracing *tracing, enum trace_stop why, int code)
{
    siginfo_t notice = signal_info_from(tracing->task, SIGCHLD, CLD_TRAPPED);
    notice.si_status = tracing->info.si_signo;
    tracing->stop = why;
    tracing->report = W_STOPCODE(code);
    wait_wake(&tracing->tracer->child_changed, WAIT_ANY);
    if (!(signal_action(tracing->tracer, SIGCHLD).flags & SA_NOCLDSTOP))
        signal_process(tracing->tracer, &notice);
}

static void trap(struct tracing *tracing, enum trace_stop why, int detail)
{
    tracing->info = signal_info_from(tracing->task, SIGTRAP, SIGTRAP | detail);
    stop(tracing, why, SIGTRAP | detail);
}

static void trap_at_syscall(struct tracing *tracing, enum trace_stop why)
{
    if (tracing->at_syscalls)
        trap(tracing, why, tracing->options & PTRACE_O_TRACESYSGOOD ? SYSCALL_STOP_BIT : 0);
}

bool ptrace_intercept(struct task *t, int signal)
{
    struct tracing *tracing = t->tracing;
    if (tracing->stop || t->exec || t->host->order_count)
        return true;
    if (tracing->event) {
        trap(tracing, STOPPED_FOR_EVENT, tracing->event << 8);
        tracing->event = 0;
    } else if (tracing->in_syscall && (t->nr < SYSCALL_LIMIT ? t->held : t->nr == CALL_SIGNALS)) {
        tracing->in_syscall = false;
        trap_at_syscall(tracing, STOPPED_AT_EXIT);
    }
    if (tracing->stop)
        return true;
    if (tracing->interrupting) {
        tracing->interrupting = false;
        trap(tracing, STOPPED_FOR_EVENT, PTRACE_EVENT_STOP << 8);
    } else if (signal && signal != tracing->passed) {
        signal_take(t, signal_bit(signal), &tracing->info);
        stop(tracing, STOPPED_FOR_SIGNAL, signal);
    }
    return tracing->stop;
}

static void owe_event(struct tracing *tracing, int event, uint64_t message)
{
    tracing->event = event;
    tracing->message = message;
    tracing->in_syscall = tracing->task->signals.alerted = true;
}

void ptrace_on_call(struct task *t)
{
    struct tracing *tracing = t->tracing;
    if (t->nr >= SYSCALL_LIMIT)
        return;
    tracing->nr = t->nr;
    tracing->in_syscall = tracing->at_syscalls;
    trap_at_syscall(tracing, STOPPED_AT_ENTRY);
    if ((t->nr == SYS_exit || t->nr == SYS_exit_group) && wants_event(tracing, PTRACE_EVENT_EXIT))
        owe_event(tracing, PTRACE_EVENT_EXIT, W_EXITCODE(t->args[0].i & 0xff, 0));
}

void ptrace_on_clone(struct task *t, struct task *child, uint64_t flags, int exit_signal)
{
    struct tracing *tracing = t->tracing;
    int event = flags & CLONE_VFORK      ? PTRACE_EVENT_VFORK
                : exit_signal == SIGCHLD ? PTRACE_EVENT_FORK
                                         : PTRACE_EVENT_CLONE;
    bool reported = wants_event(tracing, event) && !(flags & CLONE_UNTRACED);
    if ((!reported && !(flags & CLONE_PTRACE)) || ptrace_attach(child, tracing->tracer) ||
        !child->tracing)
        return;
    if (reported)
        owe_event(tracing, event, child->tid);
    child->tracing->options = tracing->options;
    child->tracing->seized = child->tracing->interrupting = tracing->seized;
    if (tracing->seized)
        signal_alert(child);
    else
        signal_task(child, &(siginfo_t){.si_signo = SIGSTOP});
}

void ptrace_on_exec(struct task *t)
{
    siginfo_t info = signal_info_from(t, SIGTRAP, SI_USER);
    if (wants_event(t->tracing, PTRACE_EVENT_EXEC))
        owe_event(t->tracing, PTRACE_EVENT_EXEC, t->tid);
    else if (!t->tracing->seized)
        signal_task(t, &info);
    signal_alert(t);
}

void ptrace_stop_at_syscalls(struct tracing *tracing, bool wanted)
{
    static size_t count;
    count += wanted - tracing->at_syscalls;
    tracing->at_syscalls = wanted;
    STORE_SHARED(SHARED_GLOBALS->fast_paths, versions_enabled() && !count);
}

int ptrace_attach(struct task *t, struct process *tracer)
{
    if (t->tracing || !tracer || tracer == t->process)
        return -EPERM;
    /* It may already have let its tracees go. As on Linux, this one is as good as let go too. */
    if (tracer->state >= PROCESS_DYING)
        return 0;
    t->tracing = heap_new(struct tracing);
    if (!t->tracing)
        return -ENOMEM;
    *t->tracing = (struct tracing){.task = t, .tracer = tracer};
    list_append(&tracer->tracees, &t->tracing->link);
    t->process->traced_tasks++;
    return 0;
}

static void release_task(struct tracing *tracing)
{
    struct task *t = TAKE(tracing->task);
    ptrace_stop_at_syscalls(tracing, false);
    wait_wake(&tracing->tracer->child_changed, WAIT_ANY);
    t->tracing = NULL;
    t->process->traced_tasks--;
}

void ptrace_detach(struct tracing *tracing)
{
    if (tracing->task)
        release_task(tracing);
    list_remove(&tracing->link);
    heap_free(tracing);
}

/* A parent hears of its child's end in the usual way. Any other tracer has to be told. */
void ptrace_on_task_exit(struct task *t)
{
    struct tracing *tracing = t->tracing;
    const struct process *process = t->process;
    if (!tracing)
        return;
    if (t->tid == process->ids.pid && process->parent == tracing->tracer) {
        ptrace_detach(tracing);
        return;
    }
    tracing->tid = t->tid;
    tracing->pgid = process->ids.pgid;
    tracing->report = process->state == PROCESS_DYING ? process->exit_status : 0;
    release_task(tracing);
}

void ptrace_on_process_exit(struct process *process)
{
    list_for_each(tracing, &process->tracees, struct tracing, link) {
        struct task *t = tracing->task;
        if (t && (tracing->options & PTRACE_O_EXITKILL))
            process_kill(t->process, SIGKILL);
        ptrace_detach(tracing);
        if (t)
            signal_alert(t);
    }
}
