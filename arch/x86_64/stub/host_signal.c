/*
 * The only signal handler that the host knows: for trapped syscalls, faults and the sentry's kick.
 *
 * It blocks nothing, so it need not return through the host. When it interrupts the guest, it takes
 * over the guest's registers and leaves by stub_exit, like any other entry.
 */
#include <asm/siginfo.h>
#include <asm/signal.h>
#include <linux/audit.h>
#include <linux/futex.h>

#include "arch/x86_64/stub/context.h"
#include "loader/stub/stub.h"

#define FLAG_ALIGNMENT_CHECK 0x40000

static bool within(uint64_t address, const void *start, const void *end)
{
    return address >= (uint64_t)start && address < (uint64_t)end;
}

static bool in_stub(uint64_t ip)
{
    return ip - STUB_BASE < STUB_BYTES;
}

static bool in_trampoline(uint64_t ip)
{
    uint64_t magic;
    uint64_t last_word = align_down(ip, TRAMPOLINE_BYTES) + TRAMPOLINE_BYTES - sizeof magic;
    return guest_copy(&magic, (void *)last_word, sizeof magic) && magic == TRAMPOLINE_MAGIC;
}

static void take_over(struct thread *thread, const struct context *context)
{
    thread->regs = context->regs;
    fpu_load_host_area((void *)context->fpu);
}

/* The host rewinds an interrupted futex wait to its `syscall`, whose own end is still in %rcx. */
static bool in_futex_wait(const struct regs *regs)
{
    uint32_t op = regs->rsi & FUTEX_CMD_MASK;
    return regs->rax == __NR_futex && regs->rcx == regs->rip + 2 &&
           (op == FUTEX_WAIT || op == FUTEX_WAIT_BITSET);
}

static void on_kick(struct thread *thread, struct context *context)
{
    uint64_t ip = context->regs.rip;
    thread->kicks++;
    if (within(ip, stub_exit, stub_exit_end)) {
        fpu_load_host_area((void *)context->fpu);
        stub_exit();
    }
    if (within(ip, host_futex_wait, host_futex_wait_end)) {
        context->regs.rip = (uint64_t)host_futex_wait_end;
        context->regs.rax = -EINTR;
    }
    /* The guest must never see the stub's registers. The way out will notice `attention`. */
    if (in_stub(ip) || !LOAD_SHARED(thread->mailbox->attention) || in_trampoline(ip))
        return;

    take_over(thread, context);
    CALL_SENTRY(thread, CALL_SIGNALS, 0);
    const struct delivery *delivery = &thread->mailbox->delivery;
    if (delivery->signal && !(delivery->action.flags & SA_RESTART) &&
        in_futex_wait(&thread->regs)) {
        thread->regs.rip += 2;
        thread->regs.rax = -EINTR;
    }
    deliver_signal(thread);
    stub_exit();
}

static void on_fault(struct thread *thread, const siginfo_t *info, struct context *context)
{
    uint64_t ip = context->regs.rip;
    if (within(ip, guarded_start, guarded_end)) {
        fpu_learn_layout((void *)context->fpu);
        context->regs.rip = (uint64_t)guarded_fault;
        return;
    }
    if (in_stub(ip)) {
        /* The guest has damaged the stub, or sent it somewhere that it cannot go. */
        CALL_SENTRY(thread, CALL_BAD_FRAME, SIGSEGV);
        exit_process();
    }
    take_over(thread, context);
    thread->fault = context->fault;
    CALL_SENTRY(thread, CALL_FAULT, info->si_signo, info->si_code, (uint64_t)info->si_addr);
    deliver_signal(thread);
    stub_exit();
}

static void on_signal(int signal, siginfo_t *info, struct context *context)
{
    /* The host leaves this flag as the guest had it, and the stub does not keep to it. */
    if (context->regs.flags & FLAG_ALIGNMENT_CHECK)
        __builtin_ia32_writeeflags_u64(0);

    struct thread *thread = this_thread();
    if (signal == SIGURG || SI_FROMUSER(info)) {
        on_kick(thread, context);
    } else if (signal != SIGSYS) {
        on_fault(thread, info, context);
    } else {
        take_over(thread, context);
        serve_call(thread, info->si_arch == AUDIT_ARCH_X86_64 ? info->si_syscall : -1,
                   PATH_TRAPPED);
        stub_exit();
    }
}

void host_signals_install(void)
{
    static const uint8_t signals[] = {SIGSYS, SIGURG, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    const struct signal_action action = {
        .handler = (uint64_t)on_signal,
        .flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | SA_RESTORER,
        .restorer = (uint64_t)host_sigreturn,
    };
    /*
     * The host drops a SIGCONT that is neither blocked nor handled before it reaches a fork that is
     * under way. That child would get only the SIGSTOP before it, and be born stopped.
     */
    const uint64_t blocked = (uint64_t)1 << (SIGCONT - 1);
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        HOST(rt_sigaction, signals[i], &action, NULL, sizeof blocked);
    HOST(rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof blocked);

    /* A fault of our own shows how this host lays out the FPU state in a frame. */
    if (guest_probe_write((void *)STUB_BASE))
        exit_process();
}
