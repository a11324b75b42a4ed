/* Descriptors that stand for processes. */
#pragma once

#include "sentry/task/task.h"

/* Installs one in the caller's table, and returns its number. `flags` is 0 or O_NONBLOCK. */
MUST_CHECK int pidfd_create(struct process *process, int flags);
/* -EBADF for any other kind of file; -ESRCH once the process has been waited for. */
MUST_CHECK int pidfd_process(const struct file *file, struct process **out);
