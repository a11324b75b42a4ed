/* A syscall that seccomp has trapped, in the context that a SIGSYS handler is given. */
#pragma once

#include <ucontext.h>

static inline void *trap_second_argument(const ucontext_t *context)
{
    return (void *)context->uc_mcontext.gregs[REG_RSI];
}

static inline void trap_set_result(ucontext_t *context, long result)
{
    context->uc_mcontext.gregs[REG_RAX] = result;
}
