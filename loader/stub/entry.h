/* What each processor's part of the stub provides (arch/x86_64/stub, say), and what it calls. */
#pragma once

#include "loader/stub/thread.h"

/* Lets the compiler reach these by relative addresses, which the stub's high address requires. */
#pragma GCC visibility push(hidden)

/* The gate. Each returns the kernel's result. */
long host_syscall(long a0, long a1, long a2, long a3, long a4, long a5, long nr);
/* Returns -EINTR if a signal may be waiting. */
long host_futex_wait(uint32_t *word, int op, uint32_t value, uint64_t timeout);
void host_sigreturn(void);
/* The new host thread calls `run` on the stack of `thread`. */
long host_clone_thread(long flags, struct thread *thread, void (*run)(struct thread *thread));

#define HOST_ARGS_(a0, a1, a2, a3, a4, a5, ...)                                                    \
    (long)(a0), (long)(a1), (long)(a2), (long)(a3), (long)(a4), (long)(a5)
#define HOST(name, ...) host_syscall(HOST_ARGS_(__VA_ARGS__, 0, 0, 0, 0, 0, 0), __NR_##name)

void stub_entry(void);
/* Returns to the guest with this thread's `regs`, after any signal that is waiting. */
_Noreturn void stub_exit(void);
_Noreturn void run_on_stack(struct thread *thread, void (*run)(struct thread *thread));

/* These touch the guest's memory, and return false if that faults. */
MUST_CHECK bool guest_copy(void *dst, const void *src, size_t len);
MUST_CHECK bool guest_zero(void *dst, size_t len);
MUST_CHECK bool guest_probe_write(void *address);
/* Stores the length with its NUL, or `size` if there is none so soon. */
MUST_CHECK bool guest_copy_string(char *dst, const char *src, size_t size, size_t *len);
MUST_CHECK bool guest_exchange(uint32_t *word, uint32_t *expected, uint32_t desired);
/* With `features` 0, these use the legacy 512-byte format. */
MUST_CHECK bool guest_save_fpu(void *area, uint64_t features);
MUST_CHECK bool guest_load_fpu(const void *area, uint64_t features);

void host_signals_install(void);
void fpu_reset(void);
/* Sets the registers to enter a handler. False if its frame cannot be written. */
MUST_CHECK bool push_frame(struct thread *thread, const struct delivery *delivery);
void return_from_signal(struct thread *thread);

/* Points the stub's own register at `thread`. */
void thread_set_current(struct thread *thread);
/* The guest's thread pointer. */
uint64_t tls_get(void);
void tls_set(uint64_t address);
/* UNANSWERED unless it is a syscall that only this processor has, and that needs no sentry. */
int64_t arch_answer(uint32_t nr, const uint64_t args[6]);

extern const char host_futex_wait_end[], stub_exit_end[], guarded_start[], guarded_end[],
    guarded_fault[];

_Noreturn void zygote_start(const uint64_t *stack);
void serve_rewritten(struct thread *thread);
void collect_signal(struct thread *thread);

#pragma GCC visibility pop
