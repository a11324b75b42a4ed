/*
 * A thread's mask and its process's actions are in shared memory, where the stub changes them
 * without a call. So a signal is published as pending before the mask is read, and the stub reads
 * what is pending after it changes the mask.
 */
#include "sentry/task/signal.h"

#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <string.h>

#include "abi/guest/signal_rules.h"
#include "base/heap.h"
#include "sentry/task/exit.h"
#include "sentry/task/jobs.h"
#include "sentry/task/ptrace.h"

#define BIT(name)          ((sigmask)1 << (SIG##name - 1))
#define STOP_BY_DEFAULT    (BIT(STOP) | BIT(TSTP) | BIT(TTIN) | BIT(TTOU))
#define IGNORED_BY_DEFAULT (BIT(CHLD) | BIT(CONT) | BIT(URG) | BIT(WINCH))
#define SYNCHRONOUS        (BIT(SEGV) | BIT(BUS) | BIT(ILL) | BIT(TRAP) | BIT(FPE) | BIT(SYS))
#define FIRST_REAL_TIME    32

enum disposition {
    HANDLE,
    IGNORE,
    STOP,
    TERMINATE
};

static size_t allocated_count;

/* ---- Masks and actions. ---- */

sigmask signal_blocked(const struct task *t)
{
    return LOAD_SHARED(t->host->mailbox->blocked) & ~SIGNALS_UNBLOCKABLE;
}

sigmask signal_pending(const struct task *t)
{
    return t->signals.pending.set | t->process->signals.pending.set;
}

void signal_set_blocked(struct task *t, sigmask mask)
{
    STORE_SHARED(t->host->mailbox->blocked, mask & ~SIGNALS_UNBLOCKABLE);
    if (signal_pending(t))
        t->signals.alerted = true;
}

struct signal_action signal_action(const struct process *process, int signal)
{
    struct signal_action action = process->signals.shared->actions[signal - 1];
    COMPILER_BARRIER();
    return signal_bit(signal) & SIGNALS_UNBLOCKABLE ? (struct signal_action){0} : action;
}

static enum disposition disposition(const struct process *process, int signal)
{
    uint64_t handler = signal_action(process, signal).handler;
    if (handler != HANDLER_DEFAULT)
        return handler == HANDLER_IGNORE ? IGNORE : HANDLE;
    if (signal_bit(signal) & IGNORED_BY_DEFAULT)
        return IGNORE;
    if (process->ids.pid == INIT_PID && !process->signals.killable &&
        !(signal_bit(signal) & SIGNALS_UNBLOCKABLE))
        return IGNORE;
    return signal_bit(signal) & STOP_BY_DEFAULT ? STOP : TERMINATE;
}

void signal_dispositions(const struct process *process, sigmask *ignored, sigmask *caught)
{
    *ignored = *caught = 0;
    for (int signal = 1; signal <= SIGNAL_MAX; signal++) {
        uint64_t handler = signal_action(process, signal).handler;
        if (handler != HANDLER_DEFAULT)
            *(handler == HANDLER_IGNORE ? ignored : caught) |= signal_bit(signal);
    }
}

/* ---- Queues. `t` is NULL for the process's own. ---- */

static struct signal_queue *queue_of(struct process *process, struct task *t)
{
    return t ? &t->signals.pending : &process->signals.pending;
}

static void set_pending(struct process *process, struct task *t, sigmask set)
{
    queue_of(process, t)->set = set;
    if (!t)
        STORE_SHARED(process->signals.shared->pending, set);
    else if (t->host)
        STORE_SHARED(t->host->mailbox->pending, set);
}

static void unlink_signal(struct process *process, struct task *t, struct queued_signal *queued)
{
    struct signal_queue *queue = queue_of(process, t);
    int signal = queued->info.si_signo;
    list_remove(&queued->link);
    list_for_each(other, &queue->signals, struct queued_signal, link) {
        if (other->info.si_signo == signal)
            return;
    }
    set_pending(process, t, queue->set & ~signal_bit(signal));
}

static void retire(struct queued_signal *queued, siginfo_t *info)
{
    bool embedded = queued->dequeued;
    if (embedded)
        queued->dequeued(queued);
    if (info)
        *info = queued->info;
    if (!embedded) {
        heap_free(queued);
        allocated_count--;
    }
}

static void discard(struct process *process, struct task *t, sigmask set)
{
    struct signal_queue *queue = queue_of(process, t);
    if (!(queue->set & set))
        return;
    set_pending(process, t, queue->set & ~set);
    list_for_each(queued, &queue->signals, struct queued_signal, link) {
        if (signal_bit(queued->info.si_signo) & set) {
            list_remove(&queued->link);
            retire(queued, NULL);
        }
    }
}

static void discard_everywhere(struct process *process, sigmask set)
{
    discard(process, NULL, set);
    list_for_each(t, &process->tasks, struct task, link)
        discard(process, t, set);
}

static void store_action(struct process *process, int signal, const struct signal_action *action)
{
    process->signals.shared->actions[signal - 1] = *action;
    list_for_each(other, &process->signals.sharers, struct process_signals, sharers)
        other->shared->actions[signal - 1] = *action;
}

void signals_share_actions(struct process *child, struct process *parent)
{
    list_append(&parent->signals.sharers, &child->signals.sharers);
    STORE_SHARED(parent->signals.shared->threaded, true);
    STORE_SHARED(child->signals.shared->threaded, true);
}

void signal_set_action(struct process *process, int signal, const struct signal_action *action)
{
    store_action(process, signal, action);
    if (action->handler == HANDLER_IGNORE ||
        (action->handler == HANDLER_DEFAULT && (signal_bit(signal) & IGNORED_BY_DEFAULT)))
        discard_everywhere(process, signal_bit(signal));
}

/* The task's own signals come first, and faults first among those. */
static int next_signal(const struct task *t, sigmask set)
{
    sigmask ready = (t->signals.pending.set & set) ?: t->process->signals.pending.set & set;
    return __builtin_ffsl((long)((ready & SYNCHRONOUS) ?: ready));
}

int signal_take(struct task *t, sigmask set, siginfo_t *info)
{
    int signal = next_signal(t, set);
    if (!signal)
        return 0;
    if (t->tracing && t->tracing->passed == signal)
        t->tracing->passed = 0;
    struct task *owner = t->signals.pending.set & signal_bit(signal) ? t : NULL;
    struct signal_queue *queue = queue_of(t->process, owner);
    list_for_each(queued, &queue->signals, struct queued_signal, link) {
        if (queued->info.si_signo == signal) {
            unlink_signal(t->process, owner, queued);
            retire(queued, info);
            return signal;
        }
    }
    /* There was no room to keep its details. */
    *info = (siginfo_t){.si_signo = signal, .si_code = SI_USER};
    set_pending(t->process, owner, queue->set & ~signal_bit(signal));
    return signal;
}

void signal_unqueue_embedded(struct process *process, struct queued_signal *signal)
{
    if (list_linked(&signal->link))
        unlink_signal(process, signal->task, signal);
}

/* ---- Sending. ---- */

void signal_alert(struct task *t)
{
    t->signals.alerted = true;
    host_alert(t->host);
    if (t->in_call)
        call_wake(&t->call);
}

static struct task *find_taker(const struct process *process, sigmask set)
{
    list_for_each(t, &process->tasks, struct task, link) {
        if (set & ~signal_blocked(t))
            return t;
    }
    return NULL;
}

/* Applies the effects that even a blocked or ignored signal has. False if that is all. */
static bool admit(struct process *process, struct task *t, int signal)
{
    sigmask bit = signal_bit(signal);
    if (signal == SIGKILL)
        process_kill(process, SIGKILL);
    if (process->state >= PROCESS_DYING)
        return false;
    if (bit & STOP_BY_DEFAULT)
        discard_everywhere(process, BIT(CONT));
    if (signal == SIGCONT) {
        discard_everywhere(process, STOP_BY_DEFAULT);
        jobs_continue(process);
    }
    return disposition(process, signal) != IGNORE || process->traced_tasks ||
           (signal_blocked(t ?: process_any_task(process)) & bit);
}

static void post(struct process *process, struct task *t, int signal, struct queued_signal *queued)
{
    struct signal_queue *queue = queue_of(process, t);
    sigmask bit = signal_bit(signal);
    if (queued) {
        queued->task = t;
        list_append(&queue->signals, &queued->link);
    }
    set_pending(process, t, queue->set | bit);
    wait_wake(&process->signals.arrived, POLLIN | POLLRDNORM);

    FULL_FENCE();
    struct task *taker = !t ? find_taker(process, bit) : signal_blocked(t) & bit ? NULL : t;
    struct task *preferred = queued && queued->preferred ? task_find(queued->preferred) : NULL;
    if (preferred && preferred->process == process && !(signal_blocked(preferred) & bit))
        taker = preferred;
    if (taker && !taker->tracing && process->state == PROCESS_RUNNING &&
        disposition(process, signal) == TERMINATE)
        process_kill(process, signal);
    else if (taker)
        signal_alert(taker);
}

static int send(struct process *process, struct task *t, const siginfo_t *info)
{
    int signal = info->si_signo;
    bool real_time = signal >= FIRST_REAL_TIME;
    if (!admit(process, t, signal) ||
        (!real_time && (queue_of(process, t)->set & signal_bit(signal))))
        return 0;

    struct queued_signal *queued = NULL;
    if (!real_time || allocated_count < process->limits[RLIMIT_SIGPENDING].rlim_cur)
        queued = heap_new(struct queued_signal);
    if (queued) {
        queued->info = *info;
        allocated_count++;
    } else if (real_time && info->si_code != SI_USER) {
        return -EAGAIN;
    }
    post(process, t, signal, queued);
    return 0;
}

int signal_process(struct process *process, const siginfo_t *info)
{
    return send(process, NULL, info);
}

int signal_task(struct task *t, const siginfo_t *info)
{
    return send(t->process, t, info);
}

void signal_group(pid_t pgid, const siginfo_t *info)
{
    list_for_each(process, &all_processes, struct process, link) {
        if (process->ids.pgid == pgid)
            signal_process(process, info);
    }
}

void signal_queue_embedded(struct process *process, struct task *t, struct queued_signal *signal)
{
    if (admit(process, t, signal->info.si_signo))
        post(process, t, signal->info.si_signo, signal);
}

void signal_force(struct task *t, const siginfo_t *info)
{
    int signal = info->si_signo;
    enum disposition action = disposition(t->process, signal);
    if ((signal_blocked(t) & signal_bit(signal)) || action == IGNORE) {
        store_action(t->process, signal, &(struct signal_action){.handler = HANDLER_DEFAULT});
        signal_set_blocked(t, signal_blocked(t) & ~signal_bit(signal));
    }
    /* As on Linux, a debugger's traps do not cost init its protection. */
    if (!t->tracing && signal_action(t->process, signal).handler == HANDLER_DEFAULT)
        t->process->signals.killable = true;
    signal_task(t, info);
}

siginfo_t signal_info_from(const struct task *sender, int signal, int code)
{
    siginfo_t info = {.si_signo = signal, .si_code = code};
    info.si_pid = sender->process->ids.pid;
    info.si_uid = sender->caller.cred->uid;
    return info;
}

int signal_permitted(const struct task *sender, const struct process *target, int signal)
{
    const struct cred *from = sender->caller.cred;
    const struct cred *to = target->cred;
    bool allowed = target == sender->process || from->euid == to->suid || from->euid == to->uid ||
                   from->uid == to->suid || from->uid == to->uid || cred_capable(from, CAP_KILL) ||
                   (signal == SIGCONT && target->ids.sid == sender->process->ids.sid);
    return allowed ? 0 : -EPERM;
}

/* ---- Receiving. ---- */

bool signal_handler_due(struct task *t)
{
    struct process *process = t->process;
    while (t->signals.alerted && process->state == PROCESS_RUNNING) {
        int signal = next_signal(t, ~signal_blocked(t));
        if ((t->tracing && ptrace_intercept(t, signal)) || !signal)
            break;
        enum disposition action = disposition(process, signal);
        if (action == HANDLE)
            return true;
        siginfo_t info;
        signal_take(t, signal_bit(signal), &info);
        if (action == STOP)
            jobs_stop(process, signal);
        else if (action == TERMINATE)
            process_kill(process, signal);
    }
    return false;
}

int signal_mask_during_call(struct task *t, guest_ptr mask, size_t size)
{
    sigmask set;
    if (!mask.raw || t->signals.mask_saved)
        return 0;
    if (size != sizeof set)
        return -EINVAL;
    if (copy_in(&set, mask, sizeof set))
        return -EFAULT;
    t->signals.saved_mask = signal_blocked(t);
    t->signals.mask_saved = true;
    signal_set_blocked(t, set);
    t->call.interrupted = signal_handler_due(t);
    return 0;
}

void signal_restore_mask(struct task *t)
{
    if (t->signals.mask_saved)
        signal_set_blocked(t, t->signals.saved_mask);
    t->signals.mask_saved = false;
}

/* The process's signals in `set` were perhaps meant for a thread that can no longer take them. */
static void hand_over(struct process *process, sigmask set)
{
    set &= process->signals.pending.set;
    for (struct task *taker; set && (taker = find_taker(process, set));) {
        set &= signal_blocked(taker);
        signal_alert(taker);
    }
}

static uint64_t name_handler(struct task *t)
{
    struct delivery delivery = {.old_mask = signal_blocked(t)};
    sigmask mask = delivery.old_mask;
    siginfo_t info;
    int signal = signal_take(t, ~mask, &info);
    if (!signal)
        return 0; /* the guest changed its mask under us */

    delivery.signal = signal;
    delivery.action = signal_action(t->process, signal);
    memcpy(delivery.info, &info, sizeof info);
    if (t->signals.mask_saved)
        delivery.old_mask = t->signals.saved_mask;
    t->signals.mask_saved = false;
    t->host->mailbox->delivery = delivery;

    if (delivery.action.flags & SA_RESETHAND) {
        struct signal_action reset = delivery.action;
        reset.handler = HANDLER_DEFAULT;
        store_action(t->process, signal, &reset);
    }
    uint64_t itself = delivery.action.flags & SA_NODEFER ? 0 : (uint64_t)1 << (signal - 1);
    signal_set_blocked(t, mask | itself | delivery.action.mask);
    return delivery.action.flags;
}

uint64_t signal_deliver(struct task *t, bool due)
{
    uint64_t flags = due ? name_handler(t) : 0;
    signal_restore_mask(t);
    if (t->signals.alerted) {
        sigmask blocked = signal_blocked(t);
        hand_over(t->process, blocked);
        t->signals.alerted = t->host->alerted = (signal_pending(t) & ~blocked) || task_owes_stop(t);
        STORE_SHARED(t->host->mailbox->attention, t->signals.alerted);
    }
    return flags;
}

void signals_on_exec(struct task *t)
{
    list_remove(&t->process->signals.sharers);
    for (int signal = 1; signal <= SIGNAL_MAX; signal++) {
        struct signal_action *action = &t->process->signals.shared->actions[signal - 1];
        bool ignored = LOAD_SHARED(action->handler) == HANDLER_IGNORE;
        *action = (struct signal_action){.handler = ignored ? HANDLER_IGNORE : HANDLER_DEFAULT};
    }
}

void signals_on_task_exit(struct task *t)
{
    discard(t->process, t, ~(sigmask)0);
    if (t->process->state < PROCESS_DYING)
        hand_over(t->process, ~(sigmask)0);
}

void signals_on_process_exit(struct process *process)
{
    list_remove(&process->signals.sharers);
    discard(process, NULL, ~(sigmask)0);
}
