/*
 * A call is a series of attempts. Each takes the signals that are due and then runs the handler,
 * which gives a result or parks the call. A result is held while the task is stopped. The reply
 * names a signal handler to enter, if one is due, and whether to make the call again after it.
 *
 * The number and the arguments are the guest's, and are copied once, as the call begins.
 */
#include "sentry/sys/dispatch.h"

#include <string.h>

#include "sentry/fast/fast_paths.h"
#include "sentry/task/jobs.h"
#include "sentry/task/ptrace.h"
#include "sentry/task/syscall_table.h"
#include "sentry/task/trace.h"
#include "vfs/core/pace.h"

static void park(struct task *t, bool keep_notification)
{
    call_park(&t->call);
    host_park(t->host, keep_notification);
}

/* True if the task may not go on for now. A stopped one is woken by SIGCONT, or its tracer. */
static bool suspended(struct task *t)
{
    bool stopped = t->process->state == PROCESS_STOPPED || task_trace_stopped(t);
    if (stopped) {
        host_park(t->host, true);
        jobs_check_stop(t->process);
    }
    return stopped || t->process->state != PROCESS_RUNNING;
}

static bool is_interruption(long result)
{
    return call_is_wait(result) || result == -ERESTART_CALL;
}

static void conclude(struct task *t, long result)
{
    struct host_thread *host = t->host;
    if (is_interruption(result) && t->call.progress)
        result = (long)t->call.progress;
    if (!is_interruption(result) && result != -EINTR)
        signal_restore_mask(t);

    t->held = true;
    t->result = result;
    /* Orders may lead to further calls, so a handler waits until the stub has followed them. */
    bool due = signal_handler_due(t) && !host->order_count;
    if (suspended(t))
        return;
    long late = call_finish(&t->call);
    if (call_is_wait(late) || pace_holds(&t->call)) {
        park(t, true);
        return;
    }
    result = late && result >= 0 ? late : result;

    uint64_t flags = signal_deliver(t, due);
    bool restart = is_interruption(result) &&
                   (!due || result == -ERESTART_CALL || (result == -EWAIT && (flags & SA_RESTART)));
    if (is_interruption(result))
        result = -EINTR;
    if (t->record)
        trace_leave(t, result, restart);
    task_end_call(t);
    host->mailbox->restart = restart;
    host_reply(host, result);
}

static void run_handler(struct task *t)
{
    long result = syscall_invoke(t, t->nr, t->args, &t->host->memory);
    bool uninterruptible = result == -EWAIT_UNINTERRUPTIBLE;
    if (result == -EDONE)
        return; /* `t` may be gone */
    if (!call_is_wait(result) || (t->call.interrupted && !uninterruptible)) {
        fast_paths_after_call(t, result);
        conclude(t, result);
    } else if (!suspended(t)) {
        t->host->order_count = 0;
        park(t, uninterruptible);
    }
}

static void attempt(struct task *t)
{
    struct ambient outer = task_enter(t, &t->host->memory);
    t->call.interrupted = signal_handler_due(t);
    if (suspended(t)) {
        /* Its deadline is armed again when it next runs. */
    } else if (t->held) {
        conclude(t, t->result);
    } else {
        run_handler(t);
    }
    task_leave(outer);
}

void dispatch_retry(struct call *call)
{
    journals_replay();
    attempt(container_of(call, struct task, call));
}

void dispatch_call(struct host_thread *host, const void *args)
{
    struct task *t = host->task;
    if (host->wait == POLLING)
        journals_replay(); /* it may have posted long ago, and written more down since */
    journal_rewind(host);
    t->in_call = true;
    t->nr = LOAD_SHARED(host->mailbox->nr);
    memcpy(t->args, args, sizeof t->args);
    call_begin(&t->call);
    guest_open_windows(&host->memory);
    if (LOAD_SHARED(host->mailbox->attention))
        t->signals.alerted = true;
    struct ambient outer = task_enter(t, &host->memory);
    if (settings.trace || settings.stats)
        trace_enter(t, LOAD_SHARED(host->mailbox->path));
    if (t->tracing)
        ptrace_on_call(t);
    task_leave(outer);
    attempt(t);
}

void dispatch_resume(struct task *t)
{
    if (t->in_call)
        call_wake(&t->call);
}
