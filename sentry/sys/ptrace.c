/* A tracer's requests. */
#include "sentry/task/ptrace.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "arch/registers.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "sentry/task/exit.h"

#define OPTIONS                                                                                    \
    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |      \
     PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL)

#define RESTART_CODE (-512L) /* ERESTARTSYS, which only a tracer ever sees */

static int set_options(struct tracing *tracing, uint64_t options)
{
    if (options & ~(uint64_t)OPTIONS)
        return -EINVAL;
    tracing->options = options;
    return 0;
}

static long start_tracing(struct task *t, struct task *target, const union arg *a)
{
    bool seize = a[0].l == PTRACE_SEIZE;
    if (seize && a[2].ul)
        return -EIO;
    int error = process_inspectable(target->process) ? ptrace_attach(target, t->process) : -EPERM;
    if (error || !target->tracing)
        return error;
    target->tracing->seized = seize;
    if (!seize)
        return signal_task(target, &(siginfo_t){.si_signo = SIGSTOP, .si_code = SI_KERNEL});
    error = set_options(target->tracing, a[3].ul);
    if (error)
        ptrace_detach(target->tracing);
    return error;
}

static long resume(struct task *t, struct task *target, long request, uint64_t signal)
{
    struct tracing *tracing = target->tracing;
    if (signal > SIGNAL_MAX)
        return -EIO;
    siginfo_t info = (int)signal == tracing->info.si_signo
                         ? tracing->info
                         : signal_info_from(t, (int)signal, SI_USER);
    tracing->stop = NOT_STOPPED;
    tracing->report = 0;
    tracing->passed = (int)signal;
    ptrace_stop_at_syscalls(tracing, request == PTRACE_SYSCALL);
    if (request == PTRACE_DETACH)
        ptrace_detach(tracing);
    signal_alert(target);
    return signal ? signal_task(target, &info) : 0;
}

static guest_ptr saved_registers(const struct task *t)
{
    return (guest_ptr){stub_thread_address(t->host->stack) + THREAD_REGS};
}

/* The stub's copy, but for the number and the result of a call that is open. */
static int load_registers(const struct task *t, uint64_t user[USER_WORDS])
{
    struct regs saved;
    if (mm_read(t->process->mm, &saved, saved_registers(t), sizeof saved) != sizeof saved)
        return -EIO;
    memset(user, 0, USER_WORDS * sizeof *user);
    regs_to_user(&saved, user);
    user[USER_CALL] = t->tracing->stop == STOPPED_FOR_SIGNAL ? UINT64_MAX : t->tracing->nr;
    if (t->nr < SYSCALL_LIMIT) {
        user[USER_CALL] = t->nr;
        user[USER_RESULT] = t->tracing->stop == STOPPED_AT_ENTRY  ? -ENOSYS
                            : t->held && !call_is_wait(t->result) ? t->result
                                                                  : RESTART_CODE;
    }
    return 0;
}

/* At its entry a call can be changed, or skipped by giving it no valid number. */
static void change_call(struct task *t, const struct regs *regs, const uint64_t user[USER_WORDS])
{
    if (t->tracing->stop == STOPPED_AT_ENTRY) {
        t->held = user[USER_CALL] >= SYSCALL_LIMIT;
        t->nr = t->held ? t->nr : user[USER_CALL];
        const uint64_t args[] = REGS_ARGUMENTS(regs);
        memcpy(t->args, args, sizeof args);
    }
    if (t->held && (long)user[USER_RESULT] != RESTART_CODE)
        t->result = (long)user[USER_RESULT];
}

static int store_registers(struct task *t, const uint64_t user[USER_WORDS])
{
    struct regs saved;
    regs_from_user(&saved, user);
    if (mm_write(t->process->mm, saved_registers(t), &saved, sizeof saved) != sizeof saved)
        return -EIO;
    if (t->nr < SYSCALL_LIMIT)
        change_call(t, &saved, user);
    return 0;
}

static long transfer_registers(struct task *target, guest_ptr buffer, size_t len, bool setting)
{
    uint64_t user[USER_WORDS];
    int error = load_registers(target, user);
    if (error || !setting)
        return error ?: copy_out(buffer, user, len);
    return copy_in(user, buffer, len) ?: store_registers(target, user);
}

static long transfer_one_register(struct task *target, const union arg *a)
{
    uint64_t user[USER_WORDS];
    size_t index = a[2].ul / sizeof *user;
    if (a[2].ul % sizeof *user || index >= USER_WORDS || load_registers(target, user))
        return -EIO;
    if (a[0].l == PTRACE_PEEKUSER)
        return copy_out(a[3].ptr, &user[index], sizeof *user);
    user[index] = a[3].ul;
    return store_registers(target, user);
}

static long transfer_mask(struct task *target, const union arg *a)
{
    sigmask mask = signal_blocked(target);
    if (a[2].ul != sizeof mask)
        return -EINVAL;
    if (a[0].l == PTRACE_GETSIGMASK)
        return copy_out(a[3].ptr, &mask, sizeof mask);
    if (copy_in(&mask, a[3].ptr, sizeof mask))
        return -EFAULT;
    signal_set_blocked(target, mask);
    return 0;
}

static long transfer_register_set(struct task *target, const union arg *a)
{
    struct io_segment vector;
    if (copy_in(&vector, a[3].ptr, sizeof vector))
        return -EFAULT;
    if (a[2].ul != NT_PRSTATUS || vector.len % sizeof(uint64_t))
        return -EINVAL;
    vector.len = MIN(vector.len, sizeof(struct user_regs_struct));
    return transfer_registers(target, vector.base, vector.len, a[0].l == PTRACE_SETREGSET)
               ?: copy_out(a[3].ptr, &vector, sizeof vector);
}

static long peek_signals(struct task *target, const union arg *a)
{
    struct __ptrace_peeksiginfo_args asked;
    if (copy_in(&asked, a[2].ptr, sizeof asked))
        return -EFAULT;
    if ((asked.flags & ~PTRACE_PEEKSIGINFO_SHARED) || asked.nr < 0)
        return -EINVAL;
    struct signal_queue *queue =
        asked.flags ? &target->process->signals.pending : &target->signals.pending;
    uint64_t index = 0;
    long count = 0;
    list_for_each(queued, &queue->signals, struct queued_signal, link) {
        if (index++ < asked.off || count == asked.nr)
            continue;
        if (copy_out(guest_offset(a[3].ptr, count * sizeof(siginfo_t)), &queued->info,
                     sizeof(siginfo_t)))
            return count ?: -EFAULT;
        count++;
    }
    return count;
}

static long serve_stopped(struct task *t, struct task *target, const union arg *a)
{
    struct mm *mm = target->process->mm;
    uint64_t word = a[3].ul;
    switch (a[0].l) {
    case PTRACE_CONT:
    case PTRACE_SYSCALL:
    case PTRACE_DETACH:
        return resume(t, target, a[0].l, a[3].ul);
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA:
        return mm_read(mm, &word, a[2].ptr, sizeof word) == sizeof word
                   ? copy_out(a[3].ptr, &word, sizeof word)
                   : -EIO;
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA:
        return mm_write(mm, a[2].ptr, &word, sizeof word) == sizeof word ? 0 : -EIO;
    case PTRACE_GETREGS:
    case PTRACE_SETREGS:
        return transfer_registers(target, a[3].ptr, sizeof(struct user_regs_struct),
                                  a[0].l == PTRACE_SETREGS);
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET:
        return transfer_register_set(target, a);
    case PTRACE_GETSIGINFO:
        return copy_out(a[3].ptr, &target->tracing->info, sizeof(siginfo_t));
    case PTRACE_SETSIGINFO:
        return copy_in(&target->tracing->info, a[3].ptr, sizeof(siginfo_t));
    case PTRACE_PEEKSIGINFO:
        return peek_signals(target, a);
    case PTRACE_PEEKUSER:
    case PTRACE_POKEUSER:
        return transfer_one_register(target, a);
    case PTRACE_GETSIGMASK:
    case PTRACE_SETSIGMASK:
        return transfer_mask(target, a);
    case PTRACE_GETEVENTMSG:
        return copy_out(a[3].ptr, &target->tracing->message, sizeof(uint64_t));
    case PTRACE_SETOPTIONS:
        return set_options(target->tracing, a[3].ul);
    default:
        return -EIO;
    }
}

long sys_ptrace(struct task *t, const union arg *a)
{
    if (a[0].l == PTRACE_TRACEME)
        return ptrace_attach(t, t->process->parent);
    struct task *target = task_find(a[1].i);
    if (!target)
        return a[1].i == INIT_PID ? -EPERM : -ESRCH;
    if (a[0].l == PTRACE_ATTACH || a[0].l == PTRACE_SEIZE)
        return start_tracing(t, target, a);

    struct tracing *tracing = target->tracing;
    if (!tracing || tracing->tracer != t->process)
        return -ESRCH;
    if (a[0].l == PTRACE_KILL) {
        process_kill(target->process, SIGKILL);
        return 0;
    }
    if (a[0].l == PTRACE_INTERRUPT) {
        tracing->interrupting = tracing->seized;
        signal_alert(target);
        return tracing->seized ? 0 : -EIO;
    }
    return tracing->stop ? serve_stopped(t, target, a) : -ESRCH;
}
