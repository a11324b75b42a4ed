/* What fork, exec and exit tell the modules that keep state of their own for a process. */
#pragma once

#include "sentry/task/task.h"

/* Interval and POSIX timers. A child inherits none, but its RLIMIT_CPU needs one. */
MUST_CHECK int timers_on_fork(struct process *child);
void timers_on_exec(struct process *process);
void timers_on_exit(struct process *process);

/* System V attachments and undo lists. ipc_on_exit also follows a failed ipc_on_fork. */
MUST_CHECK int ipc_on_fork(struct process *child, const struct process *parent);
void ipc_on_exec(struct process *process);
void ipc_on_exit(struct process *process);

/* The contexts of io_setup end with the address space: at exec, and at exit. */
void aio_destroy_all(struct process *process);

/* Has the host enforce RLIMIT_AS and RLIMIT_DATA, if they are set, on a newly loaded program. */
MUST_CHECK int limits_on_exec(const struct process *process);

/* The credentials that `t` has after it executes `program`: a new reference, or NULL. */
MUST_CHECK struct cred *cred_for_exec(const struct task *t, const struct inode *program);

/* The first process's resource limits, and its first thread's schedule. */
void limits_set_defaults(struct process *process);
void schedule_set_defaults(struct schedule *schedule);
/* Applies SCHED_RESET_ON_FORK to a new thread's copy of its creator's schedule. */
void schedule_on_fork(struct schedule *schedule);
/* 0 restores the slack that the thread was made with. */
void schedule_set_timer_slack(struct schedule *schedule, uint64_t slack);
