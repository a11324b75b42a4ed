#include "sentry/exec/exec.h"

#include <string.h>
#include <sys/personality.h>

#include "base/heap.h"
#include "base/random.h"
#include "loader/program/patches.h"
#include "sentry/exec/oversight.h"
#include "sentry/platform/lane.h"
#include "sentry/task/capability.h"
#include "sentry/task/exit.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/limits.h"
#include "sentry/task/ptrace.h"
#include "sentry/task/syscall_table.h"

#define STACK_MIN (512 * KIB)
#define STACK_MAX (4 * GIB)

struct exec_plan {
    struct task *task;
    struct program program;
    struct stack_image stack;
    struct waiter waiter; /* for a blank */
    struct waiter patches_waiter;
    uint64_t patches_since;
    struct work work;
    struct approval *approval;
    bool ordered;
};

/* What is made before the point of no return, so that nothing after it can fail. */
struct exec_parts {
    struct exec_plan *plan;
    struct cred *cred;
    struct fd_table *fds;
    struct mm *mm;
    struct host_thread *host;
    uint64_t stack_top;
};

uint64_t exec_stack_size(const struct process *process)
{
    return page_up(MIN(MAX(process->limits[RLIMIT_STACK].rlim_cur, STACK_MIN), STACK_MAX));
}

uint64_t exec_argument_limit(const struct process *process)
{
    return MIN(MAX(process->limits[RLIMIT_STACK].rlim_cur / 4, 128 * KIB), 6 * MIB);
}

static void plan_free(struct exec_plan *plan)
{
    if (!plan)
        return;
    wait_remove(&plan->waiter);
    wait_remove(&plan->patches_waiter);
    list_remove(&plan->work.link);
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
                          .len = layout->stack_top - layout->stack_bottom,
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

/* Only a process that kernel_spawn made has to wait this late for its verdict. */
static void refuse(struct process *process)
{
    if (process->on_exit)
        TAKE(process->on_exit)(process->exit_context, -EACCES);
    process_kill(process, SIGKILL);
}

static bool prepare_patches(struct exec_plan *plan)
{
    bool has_file = patches_prepare(plan->program.file, &plan->patches_since);

    return patches_prepare(plan->program.interpreter, &plan->patches_since) && has_file;
}

static void launch(struct work *work)
{
    struct exec_plan *plan = container_of(work, struct exec_plan, work);
    struct task *t = plan->task;
    int verdict = approval_verdict(plan->approval);
    if (verdict == -EACCES)
        refuse(t->process);
    if (verdict)
        return;
    approval_use(TAKE(plan->approval));

    bool is_patched = !settings.rewrite || prepare_patches(plan); /* while a blank is made */
    int error = t->host->tid ? 0 : lanes_assign_blank(t->host);
    error = error ?: is_patched ? order_program(t) : -EAGAIN;
    if (error == -EAGAIN)
        return;
    wait_remove(&plan->waiter);
    wait_remove(&plan->patches_waiter);
    if (error) {
        process_kill(t->process, SIGKILL);
        return;
    }
    plan->ordered = true;
    host_reply(t->host, 0);
}

static void lanes_have_changed(struct waiter *waiter, unsigned events)
{
    loop_schedule(&container_of(waiter, struct exec_plan, waiter)->work);
}

static int limits_on_exec(const struct process *process)
{
    bool unlimited = process->limits[RLIMIT_AS].rlim_cur == RLIM_INFINITY &&
                     process->limits[RLIMIT_DATA].rlim_cur == RLIM_INFINITY;
    return unlimited ? 0 : limits_apply_to_mm(process);
}

static void patches_have_come(struct waiter *waiter, unsigned events)
{
    loop_schedule(&container_of(waiter, struct exec_plan, patches_waiter)->work);
}

long stub_loaded(struct task *t, const union arg *a)
{
    struct exec_plan *plan = t->exec;
    if (!plan || !plan->ordered)
        return -EINVAL;
    int limited = limits_on_exec(t->process);
    if (call_is_wait(limited))
        return limited;
    t->host->mailbox->cpu_before = -(t->process->past_usage.user + t->process->past_usage.system);
    stack_set_vdso(&plan->stack, lane_facts.vdso);
    if (a[0].l || copy_out((guest_ptr){plan->stack.sp}, plan->stack.data, plan->stack.len) ||
        limited)
        process_kill(t->process, SIGSEGV);
    host_order(t->host, (struct order){.kind = ORDER_START,
                                       .address = plan->program.start,
                                       .offset = plan->stack.sp,
                                       .len = plan->program.brk});
    exec_cancel(t);
    if (t->tracing)
        ptrace_on_exec(t);
    return 0;
}

/* ---- Before the point of no return. ---- */

static void parts_release(struct exec_parts *parts)
{
    plan_free(parts->plan);
    cred_put(parts->cred);
    fd_table_put(parts->fds);
    if (parts->mm)
        mm_free(parts->mm);
}

static int build_stack(struct exec_parts *parts, const struct exec_request *request, bool randomize)
{
    const struct cred *cred = parts->cred;
    parts->stack_top =
        GUEST_STACK_TOP + (randomize ? page_down(random_u64() % GUEST_RANDOM_BYTES) : 0);
    struct stack_facts facts = {.name = request->path,
                                .top = parts->stack_top,
                                .uid = cred->uid,
                                .euid = cred->euid,
                                .gid = cred->gid,
                                .egid = cred->egid,
                                .secure = cred->uid != cred->euid || cred->gid != cred->egid};
    return stack_build(&parts->plan->stack, &parts->plan->program, &request->argv, &request->envp,
                       &facts);
}

static int prepare(struct task *t, struct exec_request *request, struct exec_parts *parts)
{
    bool randomize = !(t->process->personality & ADDR_NO_RANDOMIZE);
    parts->plan = heap_new(struct exec_plan);
    if (!parts->plan)
        return -ENOMEM;
    struct program *program = &parts->plan->program;
    size_t argc = request->argv.count;
    int error = program_load(program, request->file, request->path_reachable ? request->path : NULL,
                             &request->argv, randomize);
    if (error)
        return error;
    parts->mm = mm_new(NULL);
    error = parts->mm ? host_thread_new(&parts->mm->host, 0, &parts->host) : -ENOMEM;
    if (error)
        return call_is_wait(error) ? error : -ENOMEM;
    error = approval_seek(t, request, program, argc, &parts->plan->approval);
    if (error)
        return error;

    /* Its other threads are about to end; only another process needs the table left as it is. */
    struct fd_table *fds = t->caller.fds;
    unsigned own_refs = 0;
    list_for_each(other, &t->process->tasks, struct task, link)
        own_refs += other->caller.fds == fds;
    if (fds->refs > own_refs && !(parts->fds = fd_table_copy(fds)))
        return -ENOMEM;

    parts->cred = cred_for_exec(t, program->file);
    return parts->cred ? build_stack(parts, request, randomize) : -ENOMEM;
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

static void describe_program(struct task *t, const struct exec_parts *parts, const char *path)
{
    struct process *process = t->process;
    const struct program *program = &parts->plan->program;
    const struct stack_image *stack = &parts->plan->stack;
    process->mm->layout =
        (struct image_layout){.code_start = program->code_start,
                              .code_end = program->code_end,
                              .brk_start = program->brk,
                              .stack_start = stack->sp,
                              .stack_top = parts->stack_top,
                              .stack_bottom = parts->stack_top - exec_stack_size(process),
                              .arg_start = stack->arg_start,
                              .arg_end = stack->arg_end,
                              .env_start = stack->env_start,
                              .env_end = stack->env_end,
                              .auxv_start = stack->auxv_start,
                              .auxv_end = stack->auxv_end};
    dentry_unhold(process->exe.dentry, HOLD_RUNNING);
    process->exe = file_path(program->file);
    dentry_hold(process->exe.dentry, HOLD_RUNNING);
    const char *slash = strrchr(path, '/');
    task_set_name(t, slash ? slash + 1 : path);
}

int exec_start(struct task *t, struct exec_request *request)
{
    struct process *process = t->process;
    CLEANUP(parts_release) struct exec_parts parts = {0};
    int error = t->exec ? -EINVAL : prepare(t, request, &parts);
    if (error)
        return error;

    sigmask blocked = t->host ? signal_blocked(t) : 0;
    t->exec = parts.plan;
    leave_old_program(t);
    process->mm = TAKE(parts.mm);
    process->mm->users = 1;
    process->mm->owner = process->ids.pid;
    t->signals.alerted = false;
    task_attach(t, parts.host, blocked);

    process->undumpable =
        parts.cred->uid != parts.cred->euid || parts.cred->gid != parts.cred->egid;
    task_set_cred(t, TAKE(parts.cred));
    signals_on_exec(t);
    if (parts.fds)
        task_set_fds(t, TAKE(parts.fds));
    fd_table_close_on_exec(t->caller.fds);
    describe_program(t, &parts, request->path);
    process->has_execed = true;
    process->exit_signal = SIGCHLD;
    process->vfork_parent = 0;
    wait_wake(&process->exited, WAIT_ANY);

    struct exec_plan *plan = TAKE(parts.plan);
    plan->task = t;
    plan->work.run = launch;
    plan->waiter = (struct waiter){.events = WAIT_ANY, .wake = lanes_have_changed};
    wait_add(&lanes_changed, &plan->waiter);
    plan->patches_waiter = (struct waiter){.events = WAIT_ANY, .wake = patches_have_come};
    wait_add(&patches_answered, &plan->patches_waiter);
    loop_schedule(&plan->work);
    return 0;
}
