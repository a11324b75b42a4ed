/* --trace, a line for each call that reaches the sentry, and --stats, their counts and times. */
#pragma once

#include "sentry/task/task.h"

/* Call it before any guest runs. */
MUST_CHECK int trace_init(void);

/* The last two are for a task that has a `record`. */
void trace_enter(struct task *t, enum call_path path);
void trace_leave(struct task *t, long result, bool restart);
void trace_abandon(struct task *t); /* the call never returns */

/* Sends the warden what --trace and --stats still hold. */
void trace_flush(void);
