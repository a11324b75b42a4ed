/* What the host says of a process, and what one may ask for itself. */
#pragma once

#include <sys/resource.h>

#include "base/host/procfs.h"
#include "base/timer.h"

int raise_limit(int resource);   /* to the hard one. 0 or -errno */
uint32_t own_capabilities(void); /* the first 32 that are in effect */
/* On a busy host, a task that asks for short turns gets the processor sooner (Linux 6.12). */
void ask_for_prompt_wake_ups(void);

nanos process_cpu_time(pid_t pid);        /* 0 is the caller. 0 if it is gone */
nanos process_reaped_cpu_time(pid_t pid); /* of the children that it has waited for */
/* Reads the status of a thread that still has the process's memory: its first may have exited.
 * Returns its id, or -1. */
pid_t read_live_status(pid_t pid, char status[PROC_TEXT_BYTES]);
