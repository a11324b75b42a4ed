/* The sentry's part in running out of memory. The warden, or the host, chooses who is killed. */
#pragma once

#include "sentry/platform/host.h"

/* Call it once the zygote exists. */
void oom_init(void);

/* A process has changed its oom_score_adj. */
void oom_on_adjustment(void);
/* A process has a new host process. */
void oom_on_new_process(void);

/* Ends the address space, if any, of a host process that died of SIGKILL, and tells the warden. */
void oom_on_killed(pid_t host_pid, struct host_process *host);
/* How many guests have been killed for want of memory. */
extern uint64_t oom_kill_count;
