/* fork, vfork and threads. Every request is put as clone3 puts it. */
#include <linux/capability.h>
#include <linux/sched.h>

#include "base/account.h"
#include "sentry/ipc/sysv.h"
#include "sentry/platform/lane.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/pidfd.h"
#include "sentry/task/ptrace.h"
#include "sentry/time/timers.h"
#include "vfs/core/lease.h"

static bool has_all(uint64_t flags, uint64_t wanted)
{
    return (flags & wanted) == wanted;
}

static int check_flags(const struct task *t, const struct clone_args *request)
{
    uint64_t flags = request->flags;
    if (has_all(flags, CLONE_NEWNS | CLONE_FS) || has_all(flags, CLONE_NEWUSER | CLONE_FS) ||
        has_all(flags, CLONE_PIDFD | CLONE_DETACHED) ||
        has_all(flags, CLONE_PIDFD | CLONE_THREAD) ||
        ((flags & CLONE_SIGHAND) && !(flags & CLONE_VM)) ||
        ((flags & CLONE_THREAD) && !(flags & CLONE_SIGHAND)))
        return -EINVAL;
    if ((flags & CLONE_NAMESPACES) || ((flags & CLONE_SETTLS) && request->tls >= GUEST_ADDRESS_END))
        return -EPERM;

    const struct cred *cred = t->caller.cred;
    uint64_t limit = t->process->limits[RLIMIT_NPROC].rlim_cur;
    if (cred->uid == 0 || cred_capable(cred, CAP_SYS_RESOURCE) ||
        account_used(ACCOUNT_THREADS) < limit)
        return 0;
    uint64_t count = 0;
    list_for_each(process, &all_processes, struct process, link)
        count += process->cred->uid == cred->uid ? MAX(process->task_count, 1) : 0;
    return count < limit ? 0 : -EAGAIN;
}

static int copy_context(struct caller *context, const struct caller *parent, uint64_t flags)
{
    context->cred = cred_get(parent->cred);
    context->fs = flags & CLONE_FS ? parent->fs : fs_context_copy(parent->fs);
    context->fds = flags & CLONE_FILES ? parent->fds : fd_table_copy(parent->fds);
    if (flags & CLONE_FS)
        parent->fs->refs++;
    if (flags & CLONE_FILES) {
        parent->fds->refs++;
        leases_count_users(parent->fds);
    }
    return context->fs && context->fds ? 0 : -ENOMEM;
}

/* A forked child's thread goes on using its copy of the parent's stub stack. */
static int find_host_thread(struct task *t, uint64_t flags, struct host_thread **out)
{
    struct mm *parent = t->process->mm;
    if (flags & CLONE_VM) {
        *out = host_thread_wake(&parent->host);
        return *out ? 0 : host_thread_new(&parent->host, -1, out);
    }
    struct mm *mm = mm_new(parent);
    if (!mm)
        return -ENOMEM;
    int error = host_thread_new(&mm->host, t->host->stack, out);
    if (error)
        mm_free(mm);
    return error;
}

static void inherit(struct task *child, const struct task *t, const struct clone_args *request)
{
    child->schedule = t->schedule;
    schedule_on_fork(&child->schedule);
    child->no_new_privs = t->no_new_privs;
    task_set_name(child, t->name);

    struct mailbox *mailbox = child->host->mailbox;
    if ((request->flags & (CLONE_VM | CLONE_VFORK)) != CLONE_VM)
        mailbox->altstack = t->host->mailbox->altstack;
    if (request->flags & CLONE_CHILD_CLEARTID)
        mailbox->clear_tid = request->child_tid;
    if ((request->flags & (CLONE_SIGHAND | CLONE_THREAD)) == CLONE_SIGHAND)
        signals_share_actions(child->process, t->process);
    if (request->flags & CLONE_CLEAR_SIGHAND)
        signals_on_exec(child);
}

static void order_clone(struct task *t, struct task *child, const struct clone_args *request)
{
    struct host_thread *host = child->host;
    uint64_t flags = request->flags;
    enum clone_kind kind = !(flags & CLONE_VM) ? CHILD_PROCESS
                           : host->tid         ? CHILD_RESTING_THREAD
                                               : CHILD_NEW_THREAD;
    if (kind != CHILD_RESTING_THREAD)
        clone_grant(t->host, host);
    t->host->mailbox->clone =
        (struct clone_order){.mailbox = host->mailbox,
                             .sp = request->stack + request->stack_size,
                             .tls = request->tls,
                             .parent_tid = flags & CLONE_PARENT_SETTID ? request->parent_tid : 0,
                             .child_tid = flags & CLONE_CHILD_SETTID ? request->child_tid : 0,
                             .tid = child->tid,
                             .stack = host->stack,
                             .kind = kind,
                             .set_tls = !!(flags & CLONE_SETTLS),
                             .vfork = child->process->vfork_parent == t->tid};
    host_order(t->host, (struct order){.kind = ORDER_CLONE});
}

/* Makes the child's task in `process`, with a host thread to run on. */
static long make_child(struct task *t, struct process *process, const struct clone_args *request)
{
    CLEANUP(caller_release) struct caller context = {0};
    struct task *child;
    int error =
        copy_context(&context, &t->caller, request->flags) ?: task_new(process, &context, &child);
    if (error)
        return error;
    context = (struct caller){0};

    int pidfd = -1;
    if (request->flags & CLONE_PIDFD) {
        pidfd = pidfd_create(process, 0);
        error = pidfd < 0 ? pidfd : copy_out_int((guest_ptr){request->pidfd}, pidfd);
    }
    struct host_thread *host = NULL;
    error = error ?: find_host_thread(t, request->flags, &host);
    if (error) {
        fd_close(t->caller.fds, pidfd);
        task_free(child);
        return error;
    }
    if (process != t->process) {
        process->mm = mm_of(host->process);
        if (process->mm->users++ == 0)
            process->mm->owner = process->ids.pid;
    }
    task_attach(child, host, signal_blocked(t));
    inherit(child, t, request);
    order_clone(t, child, request);
    if (t->tracing)
        ptrace_on_clone(t, child, request->flags, (int)request->exit_signal);
    return child->tid;
}

static long clone_task(struct task *t, const struct clone_args *request)
{
    int error = check_flags(t, request);
    if (error)
        return error;
    if (request->flags & CLONE_THREAD)
        return make_child(t, t->process, request);

    lanes_expect_exec(t->process->mm->host.lane);
    struct process *process;
    error = process_new(t->process, &process);
    if (error)
        return error;
    process->exit_signal = request->exit_signal <= SIGNAL_MAX ? (int)request->exit_signal : 0;
    process->maker = t->tid;
    if (request->flags & CLONE_PARENT) {
        process_set_parent(process, t->process->parent);
        process->exit_signal = t->process->exit_signal;
    }
    if (request->flags & CLONE_VFORK)
        process->vfork_parent = t->tid;

    long result = timers_apply_cpu_limit(process) ?: shm_inherit(process, t->process);
    result = result ?: make_child(t, process, request);
    if (result < 0) {
        lifecycle_notify(exit, process);
        process_free(process);
    }
    return result;
}

long sys_clone(struct task *t, const union arg *a)
{
    if (has_all(a[0].u, CLONE_PIDFD | CLONE_PARENT_SETTID))
        return -EINVAL;
    return clone_task(t, &(struct clone_args){.flags = a[0].u & ~CSIGNAL,
                                              .exit_signal = a[0].i & CSIGNAL,
                                              .stack = a[1].ul,
                                              .parent_tid = a[2].ul,
                                              .pidfd = a[2].ul,
                                              .child_tid = a[3].ul,
                                              .tls = a[4].ul});
}

long sys_clone3(struct task *t, const union arg *a)
{
    const uint64_t known = (UINT32_MAX & ~(CLONE_DETACHED | CSIGNAL)) | CLONE_NEWTIME |
                           CLONE_CLEAR_SIGHAND | CLONE_INTO_CGROUP;
    struct clone_args args;
    int error = copy_extensible_in(&args, sizeof args, CLONE_ARGS_SIZE_VER0, a[0].ptr, a[1].ul);
    if (error)
        return error;
    if ((args.flags & ~known) || args.exit_signal > SIGNAL_MAX ||
        !args.set_tid != !args.set_tid_size ||
        has_all(args.flags, CLONE_SIGHAND | CLONE_CLEAR_SIGHAND) ||
        ((args.flags & (CLONE_THREAD | CLONE_PARENT)) && args.exit_signal) ||
        !args.stack != !args.stack_size ||
        !guest_range_valid((guest_ptr){args.stack}, args.stack_size))
        return -EINVAL;
    if (args.set_tid)
        return args.set_tid_size > 1 ? -EINVAL : -EPERM;
    if (args.flags & CLONE_INTO_CGROUP)
        return -EBADF;
    return clone_task(t, &args);
}

long stub_clone_failed(struct task *t, const union arg *a)
{
    clone_on_failure(t->host);
    return a[0].l == -ENOMEM ? -ENOMEM : -EAGAIN;
}

long stub_vfork_wait(struct task *t, const union arg *a)
{
    struct process *child = process_find(a[0].i);
    return child && child->vfork_parent == t->tid ? call_wait_uninterruptible(&child->exited) : 0;
}
