/* Job control: process groups, stopping and continuing, and telling parents. */
#pragma once

#include "sentry/task/task.h"

/* A member of the group, zombies included; or NULL. */
struct process *jobs_find_group(pid_t pgid);
bool jobs_group_orphaned(pid_t pgid);
/* A parent's tie to a child has ended. If that orphans a group with stopped members, hangs it up.
 */
void jobs_on_link_broken(const struct job_ids *child, const struct job_ids *parent);

void jobs_set_state(struct process *process, enum process_state state);
void jobs_stop(struct process *process, int signal);
/* Reports a stop to the parent, once no thread is running guest code any more. */
void jobs_check_stop(struct process *process);
void jobs_continue(struct process *process);

/* Describes a child's change, given as wait4 gives it, as SIGCHLD and waitid do. */
siginfo_t jobs_describe(const struct process *child, int status);
/* Wakes the parent's waits, and sends it `signal` unless that is 0. */
void jobs_tell_parent(const struct process *child, int signal, int status);
