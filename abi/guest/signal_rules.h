/* The rules of signal masks, actions and stacks that the sentry and the stub both apply. */
#pragma once

#include "abi/guest/mailbox.h"

#define SIGNALS_UNBLOCKABLE ((uint64_t)1 << (9 - 1) | (uint64_t)1 << (19 - 1)) /* KILL, STOP */

/* NOCLDSTOP, NOCLDWAIT, SIGINFO, EXPOSE_TAGBITS, RESTORER, ONSTACK, RESTART, NODEFER, RESETHAND */
#define ACTION_FLAGS_KNOWN 0xdc000807

/* Applies rt_sigprocmask's `how` to `*mask`. False if there is no such `how`. */
static inline bool mask_change(uint64_t *mask, int how, uint64_t set)
{
    const uint64_t outcomes[] = {*mask | set, *mask & ~set, set}; /* BLOCK, UNBLOCK, SETMASK */
    if ((unsigned)how >= ARRAY_SIZE(outcomes))
        return false;
    *mask = outcomes[how] & ~SIGNALS_UNBLOCKABLE;
    return true;
}

/* Readies an action for rt_sigaction to store. False if the signal's action cannot be changed. */
static inline bool action_normalise(struct signal_action *action, int signal)
{
    action->flags &= ACTION_FLAGS_KNOWN;
    action->mask &= ~SIGNALS_UNBLOCKABLE;
    return !(SIGNALS_UNBLOCKABLE >> (signal - 1) & 1);
}

/* Is the thread running on its alternate stack? Never on one that disarms itself (a flag). */
static inline bool altstack_holds(const struct signal_stack *stack, uint64_t sp)
{
    return !stack->flags && sp > stack->base && sp - stack->base <= stack->size;
}
