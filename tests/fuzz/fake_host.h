/*
 * The host kernel and the stubs, as far as the sentry can tell. With these and the warden faked,
 * the real sentry runs in one thread of the fuzzer, from its dispatcher down. No fake pid can be
 * real.
 */
#pragma once

#include "abi/guest/mailbox.h"
#include "base/timer.h"
#include "sentry/control/kernel.h"

/* All guests share this much memory. Stores above it, where exec puts stacks, are dropped. */
#define GUEST_MEMORY       0x10000
#define GUEST_MEMORY_BYTES 0x20000
extern uint8_t guest_bytes[GUEST_MEMORY_BYTES];

/* After world_begin, starts a kernel with no tree, or returns false. Halting ends the world. */
bool fake_boot(struct kernel_settings wanted);
void fake_halt(void);

/* Has the zygote report a lane, on which the first process then starts. */
void fake_start_lane(void);

/* The sentry has said its last word, and nothing but fake_halt may follow. */
void fake_sentry_ended(void);
bool fake_sentry_runs(void);

/* Has one of the threads that are not in a call make one, and lets the sandbox settle. */
long fake_call(unsigned which, uint32_t nr, const uint64_t args[6]);

/* The mailbox of the thread that fake_call would pick, or NULL. */
struct mailbox *fake_mailbox(unsigned which);

/* What the host may do to one of the threads at any time. */
void fake_interrupt(unsigned which); /* withdraws its notification, which is then made again */
void fake_kill(unsigned which);
void fake_kill_process(pid_t pid);
void fake_kill_all(void);
void fake_pass_time(nanos time);

/* The next host clones fail. */
void fake_refuse_clones(unsigned count);

int __real_socketpair(int domain, int type, int protocol, int ends[2]);
