/* Starting and ending the sandbox's kernel. */
#pragma once

#include "base/fields.h"
#include "loader/program/program.h"
#include "sentry/platform/platform.h"
#include "vfs/core/caller.h"

/*
 * Sets up the event loop and the arena, and executes the zygote from `stub_fd`. Call it inside
 * Landlock and before the sentry's filter, with the lock held.
 */
MUST_CHECK int kernel_init(int stub_fd);

struct task;

struct spawn {
    struct caller caller; /* the process takes over `cred`, `fs` and `fds` */
    const char *path;
    struct text argv, envp; /* taken over */
    /* May be NULL. Adjusts the process before it executes anything. */
    int (*prepare)(struct task *t, struct fields attributes);
    struct fields attributes;
    /* Called when the process ends, with its status as wait4 gives it; -EACCES if not approved. */
    void (*exited)(void *context, int status);
    void *context;
};

/* Starts a process that has no parent, in a session of its own. Its pid, or execve's error. */
MUST_CHECK pid_t kernel_spawn(struct spawn *spawn);
