/* How the stub's parts call each other. */
#pragma once

#include <asm/unistd.h>
#include <linux/errno.h>

#include "loader/stub/entry.h"

#pragma GCC visibility push(hidden) /* see entry.h */

/* syscall.c */
void serve_call(struct thread *thread, uint32_t nr, enum call_path path);

/* call.c: makes a call, follows the orders in the reply, and returns the result. */
long call_sentry(struct thread *thread, uint32_t nr, const uint64_t args[6]);
#define CALL_SENTRY(thread, nr, ...) call_sentry(thread, nr, (const uint64_t[6]){__VA_ARGS__})
/* Introduces a new host thread, and returns its mailbox; NULL if the sentry will not have it. */
struct mailbox *say_hello(struct mailbox *given);
_Noreturn void exit_process(void);

/* orders.c */
long follow_orders(struct thread *thread, long result);
long map_as_ordered(const struct order *order);

/* clone.c */
long clone_as_ordered(struct thread *thread);
_Noreturn void thread_rest(struct thread *thread);

/* futex.c: -EINTR means that the call should be made again, after any signal handler. */
long local_futex(struct thread *thread, const uint64_t args[6]);
/* Returns 1 if the word held `*seen`, 0 with `*seen` updated if not, or -EFAULT. */
int futex_replace(uint32_t *word, uint32_t *seen, uint32_t desired);

/* robust.c */
void robust_list_release(uint64_t head, uint32_t tid);

/* break.c */
void break_start(uint64_t address);
uint64_t break_move(uint64_t address);

/* Each gives the call's result, or leaves anything unusual to the sentry. */
#define UNANSWERED INT64_MIN
int64_t answer_from_mailbox(struct mailbox *mailbox, uint32_t nr, const uint64_t args[6]);
int64_t answer_from_lease(struct thread *thread, uint32_t nr, const uint64_t args[6]);
int64_t answer_poll(struct thread *thread, const uint64_t args[6]);
int64_t answer_from_memo(const struct mailbox *mailbox, uint32_t nr, const uint64_t args[6]);

/* If so, whatever has been read under it is good. */
static inline bool version_stands(struct version version)
{
    READ_FENCE();
    return LOAD_SHARED(SHARED_GLOBALS->counters[version.counter % COUNTER_COUNT]) == version.value;
}

/* signal.c: enters the handler that the last reply named, if any. */
void deliver_signal(struct thread *thread);
/* Sets the signal mask, and asks for any signal that this lets through. */
void set_blocked(struct mailbox *mailbox, uint64_t mask);

#pragma GCC visibility pop
