/*
 * The stub's private state for one host thread. It sits at the top of that thread's stub stack, and
 * GS points at it.
 *
 * The stub is freestanding, and compiled to use no floating-point or vector register: outside the
 * first lines of a host signal handler, the processor's FPU state is always the guest's.
 */
#pragma once

#include "arch/x86_64/layout.h"

/* Offsets for entry.S. */
#define THREAD_SELF       8
#define THREAD_MAILBOX    16
#define MAILBOX_ATTENTION 80

#ifndef __ASSEMBLER__

#include "abi/guest/mailbox.h"

/* In the order of the kernel's struct sigcontext. */
struct regs {
    uint64_t r8, r9, r10, r11, r12, r13, r14, r15;
    uint64_t rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, flags;
};

/* The words of a signal context that describe the last fault. */
struct fault {
    uint64_t error, trap, old_mask, address;
};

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
    _Alignas(16) char fpu[512];
};

_Static_assert(sizeof(struct thread) <= THREAD_BYTES, "arch/x86_64/layout.h");
_Static_assert(sizeof(struct regs) == SAVED_REGISTER_COUNT * sizeof(uint64_t),
               "abi/guest/mailbox.h");
_Static_assert(offsetof(struct thread, self) == THREAD_SELF, "entry.S");
_Static_assert(offsetof(struct thread, mailbox) == THREAD_MAILBOX, "entry.S");
_Static_assert(offsetof(struct thread, regs) == THREAD_REGS, "entry.S");
_Static_assert(offsetof(struct mailbox, attention) == MAILBOX_ATTENTION, "entry.S");

static inline struct thread *this_thread(void)
{
    struct thread *thread;
    __asm__("mov %%gs:%c1, %0" : "=r"(thread) : "i"(THREAD_SELF));
    return thread;
}

/* Fills in the constant fields of the thread that uses stub stack number `stack`. */
struct thread *thread_prepare(uint32_t stack);
/* Makes it the calling host thread's: GS, and the stack for host signals. */
void thread_adopt(struct thread *thread);

#endif
