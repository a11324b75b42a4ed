/* Waits for a helper to exit, without blocking. */
#pragma once

#include <signal.h>

#include "base/list.h"

struct child {
    struct list link;
    pid_t pid;
    void (*exited)(struct child *child, const siginfo_t *how); /* must reap it */
};

void child_await(struct child *child, pid_t pid,
                 void (*exited)(struct child *child, const siginfo_t *how));
void child_forget(struct child *child);
/* Has it exited? It is left to be reaped. */
bool child_has_exited(pid_t pid, siginfo_t *info);
/* To be called on each SIGCHLD. */
void children_check(void);
