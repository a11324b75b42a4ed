/* The kernel's signal frame, which the host builds for the stub and the stub for the guest. */
#pragma once

#include "loader/stub/thread.h"

static inline struct thread *this_thread(void)
{
    struct thread *thread;
    __asm__("mov %%gs:%c1, %0" : "=r"(thread) : "i"(THREAD_SELF));
    return thread;
}

struct context {
    uint64_t flags, link;
    struct signal_stack stack;
    struct regs regs;
    uint16_t cs, gs, fs, ss;
    struct fault fault;
    uint64_t fpu;
    uint64_t reserved[8];
    uint64_t mask;
};

struct frame {
    uint64_t return_address;
    struct context context;
    uint64_t info[16];
};

_Static_assert(sizeof(struct frame) == 440, "struct rt_sigframe");

/* frame.c: for the FPU state in a frame that the host has built. */
void fpu_learn_layout(const void *host_area);
void fpu_load_host_area(const void *host_area);
