/* Masks, actions and alternate stacks; waiting for signals; and the faults that the stub reports.
 */
#include "abi/guest/signal_rules.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/exit.h"
#include "sentry/time/clock.h"

#define STACK_AUTODISARM ((int32_t)(1U << 31))
#define STACK_MIN_BYTES  2048

long sys_rt_sigaction(struct task *t, const union arg *a)
{
    int signal = a[0].i;
    struct signal_action action;
    if (a[3].ul != sizeof(sigmask))
        return -EINVAL;
    if (copy_optional_in(&action, a[1].ptr, sizeof action))
        return -EFAULT;
    if (signal < 1 || signal > SIGNAL_MAX || (a[1].ptr.raw && !action_normalise(&action, signal)))
        return -EINVAL;
    struct signal_action old = signal_action(t->process, signal);
    if (a[1].ptr.raw)
        signal_set_action(t->process, signal, &action);
    return copy_optional_out(a[2].ptr, &old, sizeof old);
}

long sys_rt_sigprocmask(struct task *t, const union arg *a)
{
    sigmask old = signal_blocked(t);
    if (a[3].ul != sizeof old)
        return -EINVAL;
    if (a[1].ptr.raw) {
        sigmask set, mask = old;
        if (copy_in(&set, a[1].ptr, sizeof set))
            return -EFAULT;
        if (!mask_change(&mask, a[0].i, set))
            return -EINVAL;
        signal_set_blocked(t, mask);
    }
    return copy_optional_out(a[2].ptr, &old, sizeof old);
}

long sys_rt_sigpending(struct task *t, const union arg *a)
{
    sigmask set = signal_pending(t) & signal_blocked(t);
    return a[1].ul > sizeof set ? -EINVAL : copy_out(a[0].ptr, &set, a[1].ul);
}

static int set_altstack(struct mailbox *mailbox, guest_ptr from, bool in_use)
{
    struct signal_stack stack;
    if (copy_in(&stack, from, sizeof stack))
        return -EFAULT;
    int mode = stack.flags & ~STACK_AUTODISARM;
    if (in_use)
        return -EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
        return -EINVAL;
    if (mode == SS_DISABLE)
        stack.base = stack.size = 0;
    else if (stack.size < STACK_MIN_BYTES)
        return -ENOMEM;
    stack.flags &= STACK_AUTODISARM;
    mailbox->altstack = stack;
    return 0;
}

long sys_sigaltstack(struct task *t, const union arg *a)
{
    struct mailbox *mailbox = t->host->mailbox;
    struct signal_stack old = {0};
    old.base = LOAD_SHARED(mailbox->altstack.base);
    old.flags = LOAD_SHARED(mailbox->altstack.flags);
    old.size = LOAD_SHARED(mailbox->altstack.size);
    bool in_use = altstack_holds(&old, LOAD_SHARED(mailbox->sp));
    old.flags |= in_use ? SS_ONSTACK : old.size ? 0 : SS_DISABLE;
    int error = a[0].ptr.raw ? set_altstack(mailbox, a[0].ptr, in_use) : 0;
    return error ?: copy_optional_out(a[1].ptr, &old, sizeof old);
}

long sys_pause(struct task *t, const union arg *a)
{
    return -EWAIT_NO_RESTART;
}

long sys_rt_sigsuspend(struct task *t, const union arg *a)
{
    if (!a[0].ptr.raw)
        return a[1].ul == sizeof(sigmask) ? -EFAULT : -EINVAL;
    return signal_mask_during_call(t, a[0].ptr, a[1].ul) ?: -EWAIT_NO_RESTART;
}

long sys_rt_sigtimedwait(struct task *t, const union arg *a)
{
    sigmask set;
    if (a[3].ul != sizeof set)
        return -EINVAL;
    if (copy_in(&set, a[0].ptr, sizeof set))
        return -EFAULT;
    nanos timeout = timeout_copy_in(a[2].ptr);
    if (timeout < 0)
        return timeout;

    siginfo_t info;
    int signal = signal_take(t, set & ~SIGNALS_UNBLOCKABLE, &info);
    if (signal)
        return copy_optional_out(a[1].ptr, &info, sizeof info) ?: signal;
    if (a[2].ptr.raw && call_timed_out(timeout))
        return -EAGAIN;
    return call_wait_no_restart(&t->process->signals.arrived, WAIT_ANY);
}

/* Every call ends by delivering a signal that is due, and this one does nothing else. */
long stub_signals(struct task *t, const union arg *a)
{
    t->signals.alerted = true;
    return 0;
}

long stub_fault(struct task *t, const union arg *a)
{
    int signal = a[0].i;
    if (signal != SIGBUS && signal != SIGILL && signal != SIGFPE && signal != SIGTRAP)
        signal = SIGSEGV;
    siginfo_t info = {.si_signo = signal, .si_code = a[1].i};
    info.si_addr = (void *)a[2].ul;
    signal_force(t, &info);
    return 0;
}

long stub_bad_frame(struct task *t, const union arg *a)
{
    if (a[0].i == SIGSEGV)
        process_kill(t->process, SIGSEGV);
    else
        signal_force(t, &(siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL});
    return 0;
}
