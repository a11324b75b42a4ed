/*
 * Starting the process or thread that the sentry has granted. Any child that shares its parent's
 * memory, a vfork child included, runs on a host thread of the parent's process: a new one, or one
 * that has been resting since its last task ended.
 */
#include <asm/signal.h>
#include <linux/futex.h>
#include <linux/time.h>

#include "loader/stub/stub.h"

enum {
    NO_TASK,
    TASK_GIVEN,
    NO_TASK_ASLEEP
};

struct thread *thread_prepare(uint32_t stack)
{
    struct thread *thread = (struct thread *)stub_thread_address(stack);
    thread->entry = stub_entry;
    thread->self = thread;
    return thread;
}

void thread_adopt(struct thread *thread)
{
    const uint64_t size = STUB_STACK_SIZE - THREAD_BYTES;
    const struct signal_stack stack = {.base = (uint64_t)thread - size, .size = size};
    thread_set_current(thread);
    HOST(sigaltstack, &stack);
}

/* A kick would restart the host's clone, and the sentry counts a stray for each repeat. */
static void hold_kicks(bool hold)
{
    const uint64_t kick = (uint64_t)1 << (SIGURG - 1);
    HOST(rt_sigprocmask, hold ? SIG_BLOCK : SIG_UNBLOCK, &kick, NULL, sizeof kick);
}

/* As on Linux, a bad address here does not undo the clone. */
static bool store_tid(uint64_t address, int32_t tid)
{
    return !address || guest_copy((void *)address, &tid, sizeof tid);
}

void thread_rest(struct thread *thread)
{
    while (LOAD_SHARED(thread->has_task) != TASK_GIVEN) {
        REPLACE_SHARED(thread->has_task, NO_TASK, NO_TASK_ASLEEP);
        HOST(futex, &thread->has_task, FUTEX_WAIT_PRIVATE, NO_TASK_ASLEEP, NULL);
    }
    STORE_SHARED(thread->has_task, NO_TASK);
    int64_t used[2] = {0};
    HOST(clock_gettime, CLOCK_THREAD_CPUTIME_ID, used);
    thread->mailbox->cpu_before = used[0] * 1000000000 + used[1];
    STORE_SHARED(thread->mailbox->awaiting, 0);
    tls_set(thread->tls);
    if (!guest_load_fpu(thread->fpu, 0))
        exit_process();
    stub_exit();
}

static _Noreturn void thread_born(struct thread *thread)
{
    thread_adopt(thread);
    hold_kicks(false);
    if (!say_hello(thread->mailbox))
        HOST(exit, 0);
    thread_rest(thread);
}

static long start_thread(struct thread *parent, const struct clone_order *order)
{
    struct thread *child = thread_prepare(order->stack);
    child->mailbox = order->mailbox;
    child->regs = parent->regs;
    child->regs.REG_RESULT = 0;
    child->regs.REG_SP = order->sp ?: parent->regs.REG_SP;
    child->tls = order->set_tls ? order->tls : tls_get();
    if (!guest_save_fpu(child->fpu, 0))
        exit_process();
    store_tid(order->parent_tid, order->tid);
    store_tid(order->child_tid, order->tid);
    bool asleep = SWAP_SHARED(child->has_task, TASK_GIVEN) == NO_TASK_ASLEEP;

    if (order->kind == CHILD_RESTING_THREAD)
        return asleep ? HOST(futex, &child->has_task, FUTEX_WAKE_PRIVATE, 1) : 0;
    hold_kicks(true);
    long outcome = host_clone_thread(HOST_CLONE_THREAD, child, thread_born);
    hold_kicks(false);
    return outcome;
}

/* Returns in both processes. The child carries on with its copy of the parent's stub stack. */
static long start_process(struct thread *thread, const struct clone_order *order)
{
    hold_kicks(true);
    long outcome = HOST(clone, HOST_CLONE_PROCESS);
    if (outcome == 0)
        thread->mailbox = order->mailbox;
    hold_kicks(false);
    if (outcome > 0)
        store_tid(order->parent_tid, order->tid);
    if (outcome != 0)
        return outcome;

    if (!say_hello(order->mailbox))
        exit_process();
    STORE_SHARED(order->mailbox->awaiting, 0);
    store_tid(order->child_tid, order->tid);
    if (order->set_tls)
        tls_set(order->tls);
    if (order->sp)
        thread->regs.REG_SP = order->sp;
    return 0;
}

long clone_as_ordered(struct thread *thread)
{
    const struct clone_order order = thread->mailbox->clone;
    long outcome =
        order.kind == CHILD_PROCESS ? start_process(thread, &order) : start_thread(thread, &order);
    if (thread->mailbox == order.mailbox)
        return 0;
    if (outcome < 0)
        return CALL_SENTRY(thread, CALL_CLONE_FAILED, outcome);
    if (order.vfork)
        CALL_SENTRY(thread, CALL_VFORK_WAIT, order.tid);
    return order.tid;
}
