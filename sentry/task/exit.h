/* How tasks and processes end. */
#pragma once

#include "sentry/task/task.h"

/*
 * Settles the process's fate, with a status as wait4 gives it. It is taken apart once the current
 * handler or callback has returned, so this is safe anywhere.
 */
void process_kill(struct process *process, int status);

/* Ends one task of several, at once. */
void task_exit(struct task *t);
/* Ends a task whose host thread never came to be. Its parent hears of that only if `seen`. */
void task_abandon(struct task *t, bool seen);

/* Once its tasks have been detached from their host threads: for exit, and for exec. */
void process_leave_mm(struct process *process);
/* For platform_ops. Frees the address space. */
void mm_ended(struct host_process *gone, int signal, bool seen);

/* For a process that `awaits_cause`. */
void process_become_zombie(struct process *process);

/* Frees a zombie that its parent has waited for. */
void process_collect(struct process *process);
