/* What a process that has no parent starts with, and the limits that the host enforces. */
#pragma once

#include "sentry/task/task.h"

void limits_set_defaults(struct process *process);
/* Has the host enforce RLIMIT_AS and RLIMIT_DATA. */
MUST_CHECK int limits_apply_to_mm(const struct process *process);

void schedule_set_defaults(struct schedule *schedule);
/* 0 restores the slack that the thread was made with. */
void schedule_set_timer_slack(struct schedule *schedule, uint64_t slack);
uint64_t online_cpus(unsigned word); /* of an affinity mask */
