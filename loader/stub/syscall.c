/* Routes each of the guest's syscalls: to the host, the stub itself, a lease, or the sentry. */
#include <linux/mman.h>

#include "loader/stub/stub.h"

static void rewind_call(struct regs *regs, uint64_t nr)
{
    regs->REG_CALL = nr;
    regs->REG_IP -= SYSCALL_BYTES;
}

static int64_t answer_locally(struct thread *thread, uint32_t nr, const uint64_t args[6])
{
    if (nr >= SYSCALL_LIMIT || !LOAD_SHARED(SHARED_GLOBALS->fast_paths))
        return UNANSWERED;
    unsigned paths = SHARED_GLOBALS->fast_paths_of[nr];
    if (paths & FAST_MAILBOX)
        return answer_from_mailbox(thread->mailbox, nr, args);
    if (paths & FAST_POLL)
        return answer_poll(thread, args);
    int64_t result = paths & FAST_LEASE ? answer_from_lease(thread, nr, args) : UNANSWERED;
    return result == UNANSWERED && (paths & FAST_MEMO) ? answer_from_memo(thread->mailbox, nr, args)
                                                       : result;
}

void serve_call(struct thread *thread, uint32_t nr, enum call_path path)
{
    struct regs *regs = &thread->regs;
    uint64_t args[6] = REGS_ARGUMENTS(regs);
    long result;

    if (nr == __NR_rt_sigreturn) {
        return_from_signal(thread);
    } else if (nr == __NR_brk) {
        regs->REG_RESULT = break_move(args[0]);
    } else if ((result = arch_answer(nr, args)) != UNANSWERED) {
        regs->REG_RESULT = result;
    } else if (nr == __NR_futex) {
        regs->REG_RESULT = result = local_futex(thread, args);
        if (result == -EINTR)
            rewind_call(regs, nr);
    } else if ((result = answer_locally(thread, nr, args)) != UNANSWERED) {
        regs->REG_RESULT = result;
        if (thread->mailbox->delivery.signal)
            deliver_signal(thread);
        if (SHARED_GLOBALS->local_counts)
            ADD_SHARED(SHARED_GLOBALS->local_counts[nr], 1);
    } else {
        thread->mailbox->path = path;
        regs->REG_RESULT = call_sentry(thread, MIN(nr, SYSCALL_LIMIT), args);
        if (thread->mailbox->restart)
            rewind_call(regs, nr);
        deliver_signal(thread);
    }
}

/* The filter lets these through from anywhere, if their arguments are the ordinary ones. */
static bool is_for_the_host(const struct regs *regs)
{
    const uint64_t args[6] = REGS_ARGUMENTS(regs);
    switch (regs->REG_CALL) {
    case __NR_futex:
    case __NR_munmap:
    case __NR_mprotect:
    case __NR_madvise:
    case __NR_mremap:
    case __NR_sched_yield:
        return true;
    case __NR_mmap:
        return (args[3] & (MAP_TYPE | MAP_ANONYMOUS)) == (MAP_PRIVATE | MAP_ANONYMOUS);
    default:
        return false;
    }
}

void serve_rewritten(struct thread *thread)
{
    /* The site's own `syscall` is still there. If the filter objects, it comes back as a trap. */
    if (is_for_the_host(&thread->regs))
        rewind_call(&thread->regs, thread->regs.REG_CALL);
    else
        serve_call(thread, thread->regs.REG_CALL, PATH_REWRITTEN);
}
