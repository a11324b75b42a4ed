/* Doing what a reply orders: the steps of a call that only the guest's own process can take. */
#include <linux/futex.h>
#include <linux/mman.h>

#include "loader/stub/stub.h"

long map_as_ordered(const struct order *order)
{
    return HOST(mmap, order->address, order->len, order->prot, order->flags, order->fd,
                order->offset);
}

static bool populate(const struct order *order)
{
    for (uint64_t done = 0; done < order->len; done += PAGE_BYTES) {
        void *page = (void *)(order->address + done);
        if (!(order->prot != PROT_READ && guest_probe_write(page)) &&
            (order->prot == PROT_WRITE || !guest_copy(&(char){0}, page, 1)))
            return false;
    }
    return true;
}

static void clear_tid(uint64_t address)
{
    uint32_t seen = 0;
    /* A joiner may free the word as soon as it changes, so it changes in one step. */
    if (guest_copy(&seen, (void *)address, sizeof seen) &&
        guest_exchange((uint32_t *)address, &seen, 0))
        HOST(futex, address, FUTEX_WAKE, 1);
}

static _Noreturn void start_program(struct thread *thread, const struct order *order)
{
    thread->regs = (struct regs){.REG_IP = order->address, .REG_SP = order->offset};
    break_start(order->len);
    fpu_reset();
    STORE_SHARED(thread->mailbox->order_count, 0);
    stub_exit();
}

/* The orders that change the address space. Returns 0, or the error that ends them. */
static long change_memory(const struct order *order, bool *mapped, long *result)
{
    long outcome = 0;
    switch (order->kind) {
    case ORDER_MAP:
        outcome = map_as_ordered(order);
        break;
    case ORDER_TRY_MAP:
        *mapped = map_as_ordered(order) >= 0;
        break;
    case ORDER_POPULATE:
        outcome = populate(order) ? 0 : order->flags;
        break;
    case ORDER_HOST_CALL:
        outcome = host_syscall((long)order->address, (long)order->len, (long)order->offset, 0, 0, 0,
                               order->flags);
        break;
    default:
        outcome = guest_zero((void *)order->address, order->len) ? 0 : -EFAULT;
        break;
    }
    if (order->is_result || outcome < 0)
        *result = outcome;
    return MIN(outcome, 0);
}

long follow_orders(struct thread *thread, long result)
{
    struct mailbox *mailbox = thread->mailbox;
    const struct order *end = mailbox->orders + mailbox->order_count;
    bool mapped = false;
    long error = 0;
    for (const struct order *order = mailbox->orders; order < end; order++) {
        switch (order->kind) {
        case ORDER_RELEASE_ROBUST:
            robust_list_release(order->address, order->offset);
            break;
        case ORDER_CLEAR_TID:
            clear_tid(order->address);
            break;
        case ORDER_CLONE:
            STORE_SHARED(mailbox->order_count, 0);
            return clone_as_ordered(thread);
        case ORDER_LOADED:
            return CALL_SENTRY(thread, CALL_LOADED, error);
        case ORDER_START:
            start_program(thread, order);
        case ORDER_REST:
            STORE_SHARED(mailbox->order_count, 0);
            run_on_stack(thread, thread_rest);
        case ORDER_EXIT_THREAD:
            HOST(exit, 0);
            break;
        case ORDER_EXIT_PROCESS:
            exit_process();
        default:
            if (!error && order->when != (mapped ? WHEN_REFUSED : WHEN_MAPPED))
                error = change_memory(order, &mapped, &result);
            break;
        }
    }
    STORE_SHARED(mailbox->order_count, 0);
    return result;
}
