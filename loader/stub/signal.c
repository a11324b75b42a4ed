/* Entering the handlers that the sentry names, and the signal mask. */
#include "loader/stub/stub.h"

void deliver_signal(struct thread *thread)
{
    struct delivery *delivery = &thread->mailbox->delivery;
    while (delivery->signal) {
        int signal = delivery->signal;
        bool entered = push_frame(thread, delivery);
        delivery->signal = 0;
        if (!entered) {
            thread->mailbox->blocked = delivery->old_mask;
            CALL_SENTRY(thread, CALL_BAD_FRAME, signal);
        }
    }
}

void collect_signal(struct thread *thread)
{
    CALL_SENTRY(thread, CALL_SIGNALS, 0);
    deliver_signal(thread);
}

void set_blocked(struct mailbox *mailbox, uint64_t mask)
{
    /* The sentry marks a signal pending and then reads the mask, so one of us sees the other. */
    uint64_t before = SWAP_SHARED(mailbox->blocked, mask);
    uint64_t pending = LOAD_SHARED(mailbox->pending) | LOAD_SHARED(mailbox->process->pending);
    if (pending & before & ~mask)
        STORE_SHARED(mailbox->attention, 1);
}
