/* Signals. They belong to the sentry: the host sees only the stub's own handlers. */
#pragma once

#include <signal.h>

#include "base/wait.h"
#include "vfs/io/guest.h"

struct process;
struct task;

typedef uint64_t sigmask;

#define SIGNAL_MAX 64

static inline sigmask signal_bit(int signal)
{
    return (sigmask)1 << (signal - 1);
}

/* A pending signal. A timer embeds its own, so that firing needs no memory. */
struct queued_signal {
    pid_t preferred;   /* the thread that should take the process's signal, if it can */
    struct list link;  /* linked while it is pending */
    struct task *task; /* whose queue it is on; NULL for the process's */
    siginfo_t info;
    /* Called when it leaves the queue, delivered or not; may edit `info`. NULL: it is freed. */
    void (*dequeued)(struct queued_signal *signal);
};

struct signal_queue {
    struct list signals;
    sigmask set;
};

struct process_signals {
    struct signal_queue pending;
    struct shared_process *shared; /* in the arena: the actions, and a copy of `pending.set` */
    struct list sharers;           /* a ring of the processes that keep their actions the same */
    struct wait_queue arrived;     /* for signalfd and sigtimedwait */
    bool killable; /* even if it is init: it has had a fault that it cannot handle */
};

struct task_signals {
    struct signal_queue pending;
    sigmask saved_mask; /* to restore after a call that set its own */
    bool mask_saved;
    bool alerted; /* it has been told to look for a signal */
};

/* An action's `handler`, when it is not an address. */
enum {
    HANDLER_DEFAULT,
    HANDLER_IGNORE
};

/* Send, with no check of permission. -EAGAIN if too many real-time signals are queued. */
int signal_process(struct process *process, const siginfo_t *info);
int signal_task(struct task *t, const siginfo_t *info);
/* To each member of a process group. */
void signal_group(pid_t pgid, const siginfo_t *info);
/* For a fault, which kills the process unless it can be handled now. */
void signal_force(struct task *t, const siginfo_t *info);
/* Queues a signal that is not now pending: to `t`, or to the process if `t` is NULL. */
void signal_queue_embedded(struct process *process, struct task *t, struct queued_signal *signal);
/* Takes it back, if it is still pending, without calling `dequeued`. */
void signal_unqueue_embedded(struct process *process, struct queued_signal *signal);

/* As kill(2) would fill it in for the calling task. */
siginfo_t signal_info_from(const struct task *sender, int signal, int code);
/* May `sender` signal the process? 0 or -EPERM. */
MUST_CHECK int signal_permitted(const struct task *sender, const struct process *target,
                                int signal);

sigmask signal_blocked(const struct task *t);
void signal_set_blocked(struct task *t, sigmask mask);
struct signal_action signal_action(const struct process *process, int signal);
void signal_set_action(struct process *process, int signal, const struct signal_action *action);
sigmask signal_pending(const struct task *t); /* its own and its process's */
void signal_dispositions(const struct process *process, sigmask *ignored, sigmask *caught);
/* Takes one pending signal in `set`, for signalfd. Returns its number, or 0. */
int signal_take(struct task *t, sigmask set, siginfo_t *info);

/*
 * For ppoll and its kin: blocks the guest's set at `mask` instead of the task's own until the call
 * ends. Does nothing if `mask` is null, or on a retry. May set `call.interrupted`.
 */
MUST_CHECK int signal_mask_during_call(struct task *t, guest_ptr mask, size_t size);

/* For the dispatcher. Takes the default actions that are due; true if a handler is due as well. */
bool signal_handler_due(struct task *t);
/* Undoes signal_mask_during_call. An interrupted call leaves that to the handler's return. */
void signal_restore_mask(struct task *t);
/* Ends a call. If a handler is `due`, names it in the mailbox and returns its action's flags. */
uint64_t signal_deliver(struct task *t, bool due);
/* Has the task look at its signals, and its process's state, soon. */
void signal_alert(struct task *t);

void signals_share_actions(struct process *child, struct process *parent);
void signals_on_exec(struct task *t);
void signals_on_task_exit(struct task *t); /* once it is off its process's list */
void signals_on_process_exit(struct process *process);
