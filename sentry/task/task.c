#include "sentry/task/task.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>

#include "base/account.h"
#include "base/heap.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/limits.h"
#include "sentry/task/ptrace.h"
#include "sentry/task/trace.h"
#include "vfs/core/dentry.h"
#include "vfs/core/fd_table.h"
#include "vfs/io/arena.h"

const struct lifecycle_ops *const *lifecycle_table;
struct list all_processes;
static struct hash_table processes, tasks;

struct process *process_find(pid_t pid)
{
    return hash_find_number(&processes, pid, struct process, by_pid);
}

struct task *task_find(pid_t tid)
{
    return hash_find_number(&tasks, tid, struct task, by_tid);
}

struct process *process_of_id(pid_t id)
{
    const struct task *t = task_find(id);
    return t ? t->process : process_find(id);
}

bool pid_is_stand_in(pid_t pid)
{
    return pid == INIT_PID && !settings.real_init;
}

static bool id_in_use(pid_t id)
{
    list_for_each(process, &all_processes, struct process, link) {
        if (process->ids.pgid == id || process->ids.sid == id)
            return true;
    }
    return process_of_id(id);
}

static pid_t next_id(void)
{
    static pid_t last;
    static bool wrapped;
    do {
        if (++last == PID_MAX) {
            last = INIT_PID + 1;
            wrapped = true;
        }
    } while (pid_is_stand_in(last) || (wrapped && id_in_use(last)));
    return last;
}

struct task *process_any_task(const struct process *process)
{
    return list_first(&process->tasks, struct task, link);
}

pid_t process_parent_pid(const struct process *process)
{
    if (process->parent)
        return process->parent->ids.pid;
    return pid_is_stand_in(INIT_PID) ? INIT_PID : 0;
}

const struct image_layout *process_layout(const struct process *process)
{
    static const struct image_layout none;
    return process->mm ? &process->mm->layout : &none;
}

struct process *mm_process(const struct mm *mm)
{
    struct process *found = NULL;
    list_for_each(host, &mm->host.threads, struct host_thread, link) {
        struct process *process = host->task ? host->task->process : NULL;
        if (process && process->mm == mm && (!found || process->ids.pid == mm->owner))
            found = process;
    }
    return found;
}

void process_set_parent(struct process *process, struct process *parent)
{
    list_remove(&process->sibling);
    process->parent = parent;
    if (parent)
        list_append(&parent->children, &process->sibling);
    STORE_SHARED(process->signals.shared->parent_pid, process_parent_pid(process));
}

static void inherit(struct process *process, const struct process *parent)
{
    process->ids = parent->ids;
    memcpy(process->signals.shared->actions, parent->signals.shared->actions,
           sizeof process->signals.shared->actions);
    memcpy(process->limits, parent->limits, sizeof process->limits);
    process->exe = parent->exe;
    dentry_hold(process->exe.dentry, HOLD_RUNNING);
    process->personality = parent->personality;
    process->oom_score_adj = parent->oom_score_adj;
    process->coredump_filter = parent->coredump_filter;
    process->undumpable = parent->undumpable;
    process->huge_pages_disabled = parent->huge_pages_disabled;
}

int process_new(struct process *parent, struct process **out)
{
    if (!account_charge(ACCOUNT_THREADS, 1))
        return -EAGAIN;
    struct process *process = heap_new(struct process);
    struct shared_process *shared = arena_alloc(sizeof *shared);
    if (!process || !shared) {
        heap_free(process);
        arena_free(shared);
        account_refund(ACCOUNT_THREADS, 1);
        return -ENOMEM;
    }

    pid_t pid = next_id();
    *shared = (struct shared_process){.pid = pid};
    process->signals.shared = shared;
    process->ids = (struct job_ids){.pgid = pid, .sid = pid, .has_terminal = true};
    if (parent)
        inherit(process, parent);
    else
        limits_set_defaults(process);
    process->ids.pid = pid;
    process->exit_signal = SIGCHLD;
    process->started = time_now();
    process_set_parent(process, parent);
    list_append(&all_processes, &process->link);
    hash_insert(&processes, &process->by_pid, hash_number(pid));
    *out = process;
    return 0;
}

void process_free(struct process *process)
{
    wait_queue_close(&process->exited);
    wait_queue_close(&process->child_changed);
    wait_queue_close(&process->signals.arrived);
    list_remove(&process->teardown.link);
    list_remove(&process->sibling);
    list_remove(&process->link);
    hash_remove(&processes, &process->by_pid);
    dentry_unhold(process->exe.dentry, HOLD_RUNNING);
    cred_put(process->cred);
    arena_free(process->signals.shared);
    heap_free(process);
    account_refund(ACCOUNT_THREADS, 1);
}

static bool is_leader(const struct task *t)
{
    return t->tid == t->process->ids.pid;
}

static void count_tasks(struct process *process, int change)
{
    process->task_count += change;
    STORE_SHARED(process->signals.shared->threaded,
                 process->task_count > 1 || !list_empty(&process->signals.sharers));
}

int task_new(struct process *process, const struct caller *context, struct task **out)
{
    /* The process's own charge covers its first task. */
    bool first = !process->cred;
    if (!account_charge(ACCOUNT_THREADS, !first))
        return -EAGAIN;
    struct task *t = heap_new(struct task);
    if (!t) {
        account_refund(ACCOUNT_THREADS, !first);
        return -ENOMEM;
    }
    t->caller = *context;
    t->caller.ids = &process->ids;
    t->process = process;
    t->born = time_now();
    t->tid = first ? process->ids.pid : next_id();
    if (first)
        process->cred = cred_get(context->cred);
    list_append(&process->tasks, &t->link);
    hash_insert(&tasks, &t->by_tid, hash_number(t->tid));
    count_tasks(process, 1);
    *out = t;
    return 0;
}

static void publish_ids(struct task *t)
{
    struct mailbox *mailbox = t->host->mailbox;
    const struct cred *cred = t->caller.cred;
    mailbox->tid = t->tid;
    mailbox->uid = cred->uid;
    mailbox->euid = cred->euid;
    mailbox->gid = cred->gid;
    mailbox->egid = cred->egid;
    memo_update_view(t);
}

void task_attach(struct task *t, struct host_thread *host, sigmask blocked)
{
    struct mailbox *mailbox = host->mailbox;
    t->host = host;
    host->task = t;
    mailbox->process = t->process->signals.shared;
    mailbox->awaiting = 1;
    mailbox->cpu = -1;
    mailbox->fds = t->caller.fds->shared;
    mailbox->blocked = blocked;
    mailbox->pending = t->signals.pending.set;
    mailbox->clear_tid = mailbox->robust_list = mailbox->cpu_seen = 0;
    mailbox->altstack = (struct signal_stack){0};
    publish_ids(t);
    if ((signal_pending(t) & ~blocked) || t->process->state == PROCESS_STOPPED)
        signal_alert(t);
}

static bool holds_futexes(struct host_thread *host)
{
    guest_ptr head = {LOAD_SHARED(host->mailbox->robust_list)};
    struct robust_list_head list;
    if (!head.raw || host->wait == NOT_IN_CALL)
        return head.raw; /* it may yet take one */
    return mm_read(mm_of(host->process), &list, head, sizeof list) == sizeof list &&
           ((uint64_t)list.list.next != head.raw || list.list_op_pending);
}

void task_detach(struct task *t)
{
    struct host_thread *host = t->host;
    lifecycle_notify(detach, host);
    host->last_task = t->tid;
    host->holds_futexes = holds_futexes(host);
    t->host = NULL;
    host->task = NULL;
    host->order_count = 0;
    host->reply_held = false;
    guest_close_windows(&host->memory);
}

void task_become_leader(struct task *t)
{
    if (is_leader(t))
        return;
    hash_remove(&tasks, &t->by_tid);
    t->tid = t->process->ids.pid;
    hash_insert(&tasks, &t->by_tid, hash_number(t->tid));
    account_refund(ACCOUNT_THREADS, 1);
}

void task_set_cred(struct task *t, struct cred *cred)
{
    cred_put(t->caller.cred);
    t->caller.cred = cred;
    if (t == process_any_task(t->process)) {
        cred_put(t->process->cred);
        t->process->cred = cred_get(cred);
    }
    if (t->host)
        publish_ids(t);
}

void task_set_fds(struct task *t, struct fd_table *fds)
{
    t->host->mailbox->fds = fds->shared;
    fd_table_put(t->caller.fds);
    t->caller.fds = fds;
}

void task_set_name(struct task *t, const char *name)
{
    strncpy(t->name, name, sizeof t->name - 1);
    if (is_leader(t))
        memcpy(t->process->name, t->name, sizeof t->name);
}

struct file *task_pin_file(struct task *t, int which, int fd)
{
    if (!t->pinned[which]) {
        struct file *file = fd_lookup(t->caller.fds, fd);
        t->pinned[which] = file ? file_get(file) : NULL;
    }
    return t->pinned[which];
}

struct ambient task_enter(struct task *t, struct guest_memory *memory)
{
    struct ambient outer = {caller, current_call, guest_select(memory)};
    caller = &t->caller;
    current_call = &t->call;
    return outer;
}

void task_leave(struct ambient outer)
{
    caller = outer.caller;
    current_call = outer.call;
    guest_select(outer.memory);
}

void task_end_call(struct task *t)
{
    if (t->record)
        trace_abandon(t);
    t->in_call = t->held = false;
    call_end(&t->call);
    for (size_t i = 0; i < ARRAY_SIZE(t->pinned); i++)
        file_put(TAKE(t->pinned[i]));
}

void caller_release(struct caller *context)
{
    fd_table_put(TAKE(context->fds));
    fs_context_put(TAKE(context->fs));
    cred_put(TAKE(context->cred));
}

void task_free(struct task *t)
{
    if (caller == &t->caller)
        task_leave((struct ambient){0});
    /* Closing its files may send signals, which must no longer find it. */
    list_remove(&t->link);
    hash_remove(&tasks, &t->by_tid);
    count_tasks(t->process, -1);
    account_refund(ACCOUNT_THREADS, !is_leader(t));
    task_end_call(t);
    lifecycle_notify(task_free, t);
    ptrace_on_task_exit(t);
    signals_on_task_exit(t);
    caller_release(&t->caller);
    heap_free(t);
}
