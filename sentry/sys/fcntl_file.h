/* The commands of fcntl(2) that belong to the file system: locks, leases, F_NOTIFY and seals. */
#pragma once

#include "sentry/task/task.h"

/* -EINVAL for any other command. May park the call, so `file` must be pinned. */
MUST_CHECK long fcntl_file(struct task *t, struct file *file, int command, union arg arg);
