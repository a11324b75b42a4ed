/* From a task's call to its handler, and from the handler's result to a reply or a parked call. */
#pragma once

#include "sentry/task/task.h"

/* For calls_set_retry. */
void dispatch_retry(struct call *call);

/* For platform_ops. */
void dispatch_call(struct host_thread *host, const void *args);
void dispatch_resume(struct task *t);
