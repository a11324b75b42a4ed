/*
 * The stub's private state for one host thread. It sits at the top of that thread's stub stack, and
 * a register that the guest may not use points at it.
 *
 * The stub is freestanding, and compiled to use no floating-point or vector register: outside the
 * first lines of a host signal handler, the processor's FPU state is always the guest's.
 */
#pragma once

#include "arch/layout.h"

/* Offsets for entry.S. */
#define THREAD_SELF       8
#define THREAD_MAILBOX    16
#define MAILBOX_ATTENTION 80

#ifndef __ASSEMBLER__

#include "abi/guest/mailbox.h"
#include "arch/registers.h"

struct thread {
    void (*entry)(void); /* where trampolines jump */
    struct thread *self;
    struct mailbox *mailbox;
    struct regs regs; /* the guest's, while the thread is in the stub */
    struct fault fault;
    uint32_t kicks;
    uint32_t spin_backoff, spins_to_skip;
    uint64_t called_at; /* the time-stamp counter, as its last call to the sentry began */

    /* Set by the thread that gives this one a task. */
    uint32_t has_task;
    uint64_t tls;
    _Alignas(16) char fpu[FPU_STATE_BYTES];
};

_Static_assert(sizeof(struct thread) <= THREAD_BYTES, "arch/layout.h");
_Static_assert(offsetof(struct thread, self) == THREAD_SELF, "entry.S");
_Static_assert(offsetof(struct thread, mailbox) == THREAD_MAILBOX, "entry.S");
_Static_assert(offsetof(struct thread, regs) == THREAD_REGS, "entry.S");
_Static_assert(offsetof(struct mailbox, attention) == MAILBOX_ATTENTION, "entry.S");

/* Fills in the constant fields of the thread that uses stub stack number `stack`. */
struct thread *thread_prepare(uint32_t stack);
/* Makes it the calling host thread's: that register, and the stack for host signals. */
void thread_adopt(struct thread *thread);

#endif
