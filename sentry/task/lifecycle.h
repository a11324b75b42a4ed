/* What the folders above task/ must hear, since they keep state of their own for a process. */
#pragma once

#include "sentry/task/task.h"

/* Each may be NULL. */
struct lifecycle_ops {
    void (*exec)(struct process *process);         /* its old program has ended */
    void (*exit)(struct process *process);         /* it is being taken apart, or its fork failed */
    void (*zombie)(const struct process *process); /* nothing runs it any more */
    void (*detach)(struct host_thread *host);      /* it is about to lose its task */
    void (*oom_killed)(pid_t pid);                 /* it has exited, and its memory is free */
    void (*task_free)(struct task *t);
};

/* Ends with NULL. Set before the first process is made. */
extern const struct lifecycle_ops *const *lifecycle_table;

#define lifecycle_notify(event, subject)                                                           \
    for (const struct lifecycle_ops *const *ops = lifecycle_table; *ops; ops++)                    \
        if ((*ops)->event)                                                                         \
    (*ops)->event(subject)
