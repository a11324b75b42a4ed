/*
 * An exec has three parts. `prepare` does all that can fail, and changes nothing, so the call may
 * be parked there. Then the task leaves its old program for good. `launch`, an internal call, waits
 * for a blank and orders it to map the segments; when the stub says that it has, it is given its
 * stack.
 */
#include "sentry/exec/exec.h"

#include <string.h>
#include <sys/personality.h>

#include "base/heap.h"
#include "base/random.h"
#include "loader/program/patches.h"
#include "sentry/exec/oversight.h"
#include "sentry/exec/sudo_hint.h"
#include "sentry/platform/lane.h"
#include "sentry/task/capability.h"
#include "sentry/task/exit.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/limits.h"
#include "sentry/task/ptrace.h"
#include "sentry/trust/trust.h"
#include "vfs/core/mount.h"

#define STACK_MIN (512 * KIB)
#define STACK_MAX (4 * GIB)

struct exec_plan {
    struct task *task;
    struct program program;
    struct stack_image stack;
    struct approval *approval;
    struct call launching;
    bool ordered;

    /* Made before the point of no return, so that nothing after it can fail, and taken there. */
    struct cred *cred;
    struct fd_table *fds;
    struct mm *mm;
    struct host_thread *host;
};

uint64_t exec_stack_size(const struct process *process)
{
    return page_up(MIN(MAX(process->limits[RLIMIT_STACK].rlim_cur, STACK_MIN), STACK_MAX));
}

uint64_t exec_argument_limit(const struct process *process)
{
    return MIN(MAX(process->limits[RLIMIT_STACK].rlim_cur / 4, 128 * KIB), 6 * MIB);
}

void exec_request_release(struct exec_request *request)
{
    path_put(&request->file);
    text_release(&request->argv);
    text_release(&request->envp);
}

static void plan_free(struct exec_plan *plan)
{
    if (!plan)
        return;
    call_end(&plan->launching);
    cred_put(plan->cred);
    fd_table_put(plan->fds);
    if (plan->mm)
        mm_free(plan->mm);
    approval_free(plan->approval);
    program_release(&plan->program);
    heap_free(plan->stack.data);
    heap_free(plan);
}

static void exec_cancel(struct task *t)
{
    plan_free(TAKE(t->exec));
}

const struct lifecycle_ops exec_lifecycle = {.zombie = oversight_on_exit, .task_free = exec_cancel};

/* ---- Loading a blank. ---- */

static int order_segment(struct host_thread *host, const struct segment *segment)
{
    struct order map = {.address = segment->address,
                        .len = segment->len,
                        .prot = segment->prot,
                        .flags = MAP_PRIVATE | MAP_FIXED | (segment->file ? 0 : MAP_ANONYMOUS),
                        .offset = segment->offset};
    int error = mm_order_map(host, map, segment->file);
    if (!error && segment->zero_from)
        host_order(host, (struct order){.kind = ORDER_ZERO,
                                        .address = segment->zero_from,
                                        .len = page_up(segment->zero_from) - segment->zero_from});
    return error;
}

static int order_program(struct task *t)
{
    const struct program *program = &t->exec->program;
    const struct image_layout *layout = &t->process->mm->layout;
    struct order stack = {.address = layout->stack_bottom,
                          .len = layout->stack.top - layout->stack_bottom,
                          .prot =
                              PROT_READ | PROT_WRITE | (program->executable_stack ? PROT_EXEC : 0),
                          .flags = STACK_MAP_FLAGS | MAP_FIXED_NOREPLACE};
    t->host->order_count = 0;
    int error = 0;
    for (size_t i = 0; !error && i < program->segment_count; i++)
        error = order_segment(t->host, &program->segments[i]);
    error = error ?: mm_order_map(t->host, stack, NULL);
    if (t->host->order_count == ORDER_MAX)
        return -ENOMEM;
    host_order(t->host, (struct order){.kind = ORDER_LOADED});
    return error;
}

static int launch(struct call *call)
{
    struct exec_plan *plan = container_of(call, struct exec_plan, launching);
    struct task *t = plan->task;
    struct process *process = t->process;

    /* Only a process that kernel_spawn made has to wait this late for its verdict. */
    int error = approval_verdict(plan->approval);
    if (error == -EACCES && process->on_exit)
        TAKE(process->on_exit)(process->exit_context, -EACCES);
    if (!error) {
        approval_use(TAKE(plan->approval));
        /* Both files are rewritten while a blank is made. */
        int file = settings.rewrite ? patches_wait(plan->program.file) : 0;
        int interpreter = settings.rewrite ? patches_wait(plan->program.interpreter) : 0;
        int blank = t->host->tid ? 0 : lanes_assign_blank(t->host);
        error = blank ?: file ?: interpreter ?: order_program(t);
    }
    plan->ordered = !error;
    if (!error)
        host_reply(t->host, 0);
    else if (!call_is_wait(error))
        process_kill(process, SIGKILL);
    return error;
}

long stub_loaded(struct task *t, const union arg *a)
{
    struct exec_plan *plan = t->exec;
    if (!plan || !plan->ordered)
        return -EINVAL;
    const struct rlimit *limits = t->process->limits;
    bool unlimited = limits[RLIMIT_AS].rlim_cur == RLIM_INFINITY &&
                     limits[RLIMIT_DATA].rlim_cur == RLIM_INFINITY;
    int limited = unlimited ? 0 : limits_apply_to_mm(t->process);
    if (call_is_wait(limited))
        return limited;
    t->host->mailbox->cpu_before = -(t->process->past_usage.user + t->process->past_usage.system);
    const struct stack_layout *at = &plan->stack.at;
    stack_set_vdso(&plan->stack, lane_facts.vdso);
    if (a[0].l || copy_out((guest_ptr){at->sp}, plan->stack.data, at->top - at->sp) || limited)
        process_kill(t->process, SIGSEGV);
    host_order(t->host, (struct order){.kind = ORDER_START,
                                       .address = plan->program.start,
                                       .offset = at->sp,
                                       .len = plan->program.brk});
    exec_cancel(t);
    if (t->tracing)
        ptrace_on_exec(t);
    return 0;
}

/* ---- Before the point of no return. ---- */

static int prepare(struct task *t, struct exec_request *request, struct exec_plan *plan)
{
    if (request->argv.failed || request->envp.failed)
        return -ENOMEM;
    bool randomize = !(t->process->personality & ADDR_NO_RANDOMIZE);
    size_t argc = strings_count(&request->argv);
    int error =
        program_load(&plan->program, request->file, request->path_reachable ? request->path : NULL,
                     &request->argv, randomize);
    if (error || (trust_added && (error = trust_on_exec(t, plan->program.file, &request->envp))))
        return error;
    sudo_hint(request->path);
    plan->mm = mm_new(NULL);
    error = plan->mm ? host_thread_new(&plan->mm->host, 0, &plan->host) : -ENOMEM;
    if (error)
        return call_is_wait(error) ? error : -ENOMEM;
    error = approval_seek(t, request, &plan->program, argc, &plan->approval);
    if (error)
        return error;

    /* Its other threads are about to end; only another process needs the table left as it is. */
    struct fd_table *fds = t->caller.fds;
    unsigned own_refs = 0;
    list_for_each(other, &t->process->tasks, struct task, link)
        own_refs += other->caller.fds == fds;
    plan->cred = cred_for_exec(t, plan->program.file);
    if (!plan->cred || (fds->refs > own_refs && !(plan->fds = fd_table_copy(fds))))
        return -ENOMEM;

    plan->stack.at.top =
        GUEST_STACK_TOP + (randomize ? page_down(random_u64() % GUEST_RANDOM_BYTES) : 0);
    return stack_build(&plan->stack, &plan->program, &request->argv, &request->envp, request->path,
                       plan->cred);
}

/* ---- After it. ---- */

static void leave_old_program(struct task *t)
{
    struct process *process = t->process;
    list_for_each(other, &process->tasks, struct task, link) {
        if (other != t) {
            task_detach(other);
            task_free(other);
        }
    }
    lifecycle_notify(exec, process);
    task_end_call(t);
    guest_select(NULL);
    if (t->host) {
        task_detach(t);
        process_leave_mm(process);
    }
    task_become_leader(t);
}

static void describe_program(struct task *t, const char *path)
{
    struct process *process = t->process;
    const struct program *program = &t->exec->program;

    process->mm->layout =
        (struct image_layout){.code_start = program->code_start,
                              .code_end = program->code_end,
                              .brk_start = program->brk,
                              .stack_bottom = t->exec->stack.at.top - exec_stack_size(process),
                              .stack = t->exec->stack.at};
    dentry_unhold(process->exe.dentry, HOLD_RUNNING);
    process->exe = file_path(program->file);
    dentry_hold(process->exe.dentry, HOLD_RUNNING);
    const char *slash = strrchr(path, '/');
    task_set_name(t, slash ? slash + 1 : path);
}

int exec_start(struct task *t, struct exec_request *request)
{
    struct process *process = t->process;
    struct exec_plan *plan = heap_new(struct exec_plan);
    int error = t->exec ? -EINVAL : plan ? prepare(t, request, plan) : -ENOMEM;
    if (error) {
        plan_free(plan);
        return error;
    }

    sigmask blocked = t->host ? signal_blocked(t) : 0;
    t->exec = plan;
    plan->task = t;
    leave_old_program(t);
    process->mm = TAKE(plan->mm);
    process->mm->users = 1;
    process->mm->owner = process->ids.pid;
    t->signals.alerted = false;
    task_attach(t, plan->host, blocked);

    process->undumpable =
        plan->cred->uid != plan->cred->euid || plan->cred->gid != plan->cred->egid;
    task_set_cred(t, TAKE(plan->cred));
    signals_on_exec(t);
    if (plan->fds)
        task_set_fds(t, TAKE(plan->fds));
    fd_table_close_on_exec(t->caller.fds);
    describe_program(t, request->path);
    process->has_execed = true;
    process->exit_signal = SIGCHLD;
    process->vfork_parent = 0;
    wait_wake(&process->exited, WAIT_ANY);

    call_run(&plan->launching, launch);
    return 0;
}
