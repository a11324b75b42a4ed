/*
 * The platform: the host processes and threads that run guests, and the notifications by which they
 * call. It knows no task, and tells the kernel above it what happens through `platform_ops`.
 *
 * It trusts the host kernel's word on who is calling and who has died, and nothing in the arena.
 *
 * Lock rules, for the whole sentry:
 *  1. There is one lock (base/loop.h). Everything runs under it unless its comment says otherwise,
 *     so a borrowed pointer is good until the handler or callback returns, and no longer.
 *  2. Nothing waits under it for a guest, the warden or a helper. A handler that cannot finish
 *     parks its call, and a timer or an event sends a query or runs an internal call (base/call.h,
 *     abi/warden/client.h).
 *  3. The exceptions are the callers of warden_ask, which docs/architecture.md lists with their
 *     reasons. Two are in the sentry, and both decide whether a file may grow: the memory gauge
 *     (oom.c), and the search for deleted files that are no longer mapped (page_faults.c). Sending
 *     to the warden also waits while its socket is full, which bounds what a guest can queue.
 *  4. A host call that wakes a guest is made after the lock is released, from copies of its
 *     arguments (loop_defer). One that waits for the guest as well, as installing a descriptor
 *     does, is made only by a lane's thread, whose lane passes to another if it is slow: see
 *     fd_cache.h.
 *  5. Host processes are reaped under it, so a host pid that is read under it cannot be reused
 *     before it is released. A guest's memory is copied only under it.
 */
#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include "base/compiler.h"

struct host_process;
struct host_thread;
struct lane;
struct task;

struct kernel_settings {
    bool fast_paths; /* the stub may answer calls */
    bool rewrite;    /* syscall sites are rewritten */
    bool trace, stats;
    bool host_swaps;
    bool real_init; /* the first program is pid 1, as in a container */
    unsigned cpus;
    char hostname[65];
};

/* Filled in before kernel_init. */
extern struct kernel_settings settings;

/* `seen` says that guests may know of what has ended, which must then be seen to die. */
struct platform_ops {
    /* The thread's task has begun a call with these six arguments. It lasts until host_reply. */
    void (*call)(struct host_thread *host, const void *args);
    /* The notification of the task's open call was withdrawn, and has come again. */
    void (*resume)(struct task *t);
    /* A carrier from a process that is `halting`. True if it has been taken, and will come again.
     */
    bool (*halt)(struct host_thread *host, uint64_t notification);
    /* The task's host thread never came to be. */
    void (*abandon)(struct task *t, bool seen);

    void (*process_started)(void);
    /* It is gone, killed by `signal` if it had not been ordered to exit. This must release it. */
    void (*process_ended)(struct host_process *process, int signal, bool seen);
    /* In place of that, for a death by SIGKILL. `process` is NULL if it was no guest. */
    void (*process_killed)(pid_t host_pid, struct host_process *process);
};

extern const struct platform_ops *platform_ops;

/* Executes the zygote. Call it before any other thread exists. */
MUST_CHECK int platform_init(const struct platform_ops *ops, int stub_fd, int arena_fd);

void platform_on_notification(struct lane *lane, const struct seccomp_notif *notification);
/* The same for a host tid in the poll slot. False if it stands for no new call. */
bool platform_on_posted(pid_t host_tid);
