#include "sentry/control/kernel.h"

#include <errno.h>
#include <malloc.h>

#include "base/random.h"
#include "sentry/exec/exec.h"
#include "sentry/fast/fast_paths.h"
#include "sentry/ipc/sysv.h"
#include "sentry/mm/remap.h"
#include "sentry/sys/dispatch.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/exit.h"
#include "sentry/task/jobs.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/limits.h"
#include "sentry/task/oom.h"
#include "sentry/task/page_faults.h"
#include "sentry/task/trace.h"
#include "sentry/time/timers.h"
#include "vfs/core/path.h"
#include "vfs/io/arena.h"

static const struct platform_ops kernel_platform_ops = {
    .call = dispatch_call,
    .resume = dispatch_resume,
    .halt = remap_intercept,
    .abandon = task_abandon,
    .process_started = oom_on_new_process,
    .process_ended = mm_ended,
    .process_killed = oom_on_killed,
};

static const struct lifecycle_ops *const kernel_lifecycle[] = {
    &timers_lifecycle, &ipc_lifecycle, &aio_lifecycle, &exec_lifecycle, &journal_lifecycle, NULL};

static void signal_caller(int signal)
{
    if (!caller)
        return;
    siginfo_t info = signal_info_from(current_task(), signal, SI_USER);
    signal_task(current_task(), &info);
}

static void signal_pid_or_group(pid_t who, const siginfo_t *info)
{
    struct process *process = process_find(who);
    if (who < 0)
        signal_group(-who, info);
    else if (process)
        signal_process(process, info);
}

static void signal_thread(pid_t tid, const siginfo_t *info)
{
    struct task *t = task_find(tid);
    if (t)
        signal_task(t, info);
}

static bool caller_shuns(int signal)
{
    const struct task *t = current_task();
    return (signal_blocked(t) & signal_bit(signal)) ||
           signal_action(t->process, signal).handler == HANDLER_IGNORE;
}

static pid_t group_session(pid_t pgid)
{
    const struct process *member = jobs_find_group(pgid);
    return member ? member->ids.sid : -ESRCH;
}

/* Boot acts as a caller that is no task, and an internal call has no caller. */
static uint64_t caller_limit(int resource)
{
    return caller && current_call ? current_task()->process->limits[resource].rlim_cur
                                  : RLIM_INFINITY;
}

int kernel_init(int stub_fd)
{
    mallopt(M_ARENA_MAX, 1); /* there is one lock anyway */
    int arena_fd = arena_init();
    if (arena_fd < 0)
        return arena_fd;
    hash_seed(random_u64());
    int error = loop_init() ?: platform_init(&kernel_platform_ops, stub_fd, arena_fd);
    if (error)
        return error;

    if (arena_alloc(sizeof *SHARED_GLOBALS) != SHARED_GLOBALS)
        return -ENOMEM;
    if (settings.fast_paths && !settings.trace)
        fast_paths_init();
    lifecycle_table = kernel_lifecycle;
    syscalls_install(&linux_syscalls);
    calls_set_retry(dispatch_retry);
    page_faults_init();
    process_hooks = (struct process_hooks){.signal_caller = signal_caller,
                                           .signal = signal_pid_or_group,
                                           .signal_thread = signal_thread,
                                           .caller_shuns = caller_shuns,
                                           .group_orphaned = jobs_group_orphaned,
                                           .group_session = group_session,
                                           .remap_to_copy = remap_to_copy,
                                           .caller_limit = caller_limit};
    return trace_init();
}

pid_t kernel_spawn(struct spawn *spawn)
{
    CLEANUP(exec_request_release)
    struct exec_request request = {{0}, spawn->path, true, spawn->argv, spawn->envp};
    struct caller *previous = caller;
    struct process *process = NULL;
    struct task *t = NULL;

    int error = process_new(NULL, &process) ?: task_new(process, &spawn->caller, &t);
    if (!error) {
        schedule_set_defaults(&t->schedule);
        process->on_exit = spawn->exited;
        process->exit_context = spawn->context;
        caller = &t->caller;
        error = (spawn->prepare ? spawn->prepare(t, spawn->attributes) : 0) ?: path_lookup(FROM_CWD, spawn->path, 0, &request.file) ?: exec_start(t, &request);
        caller = previous;
    }
    if (!error)
        return process->ids.pid;
    if (t)
        task_free(t);
    else
        caller_release(&spawn->caller);
    if (process)
        process_free(process);
    return error;
}
