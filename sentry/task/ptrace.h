/*
 * Tracing. A traced thread always stops within a call, where its stub has saved its registers. A
 * stop that is due while the stub has orders to follow waits for the call that the stub makes on
 * its way out. The calls that never reach the sentry make no syscall stops.
 */
#pragma once

#include "sentry/task/task.h"

enum trace_stop {
    NOT_STOPPED,
    STOPPED_FOR_SIGNAL,
    STOPPED_FOR_EVENT,
    STOPPED_AT_ENTRY,
    STOPPED_AT_EXIT,
};

struct tracing {
    struct task *task; /* NULL once it has ended, until the tracer has heard of that */
    struct process *tracer;
    struct list link; /* on the tracer's `tracees` */
    pid_t tid, pgid;  /* as they were when last looked at */
    unsigned options;
    bool seized;
    bool at_syscalls; /* it was last resumed with PTRACE_SYSCALL */

    /* The stops that it owes. */
    bool interrupting; /* at once, for no signal */
    int event;
    bool in_syscall; /* at the end of call `nr` */
    unsigned nr;
    uint64_t message;

    enum trace_stop stop;
    int report; /* what the tracer has not collected, as wait4 gives it */
    int passed; /* a signal that the tracer has let through */
    siginfo_t info;
};

static inline bool task_trace_stopped(const struct task *t)
{
    return t->tracing && t->tracing->stop;
}

static inline bool task_owes_stop(const struct task *t)
{
    return t->tracing && (t->tracing->interrupting || t->tracing->event || t->tracing->in_syscall);
}

MUST_CHECK int ptrace_attach(struct task *t, struct process *tracer);
void ptrace_detach(struct tracing *tracing);
/* Fast paths would hide calls, so the whole sandbox goes without them while any thread has this. */
void ptrace_stop_at_syscalls(struct tracing *tracing, bool wanted);

/* These four are for a task that is traced. The first is for one that is about to act on `signal`,
 * or on none, and is true if it must not yet. */
bool ptrace_intercept(struct task *t, int signal);
void ptrace_on_call(struct task *t);
void ptrace_on_clone(struct task *t, struct task *child, uint64_t flags, int exit_signal);
void ptrace_on_exec(struct task *t);

void ptrace_on_task_exit(struct task *t);
void ptrace_on_process_exit(struct process *process);
