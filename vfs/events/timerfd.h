/* A timer that is read as a count of expirations. */
#pragma once

#include "vfs/core/file.h"

/* `clock` is CLOCK_REALTIME, CLOCK_MONOTONIC or CLOCK_BOOTTIME. NULL without memory. */
MUST_CHECK struct file *timerfd_new(clockid_t clock, int flags);
bool is_timerfd(const struct file *file);

struct itimerspec timerfd_get(struct file *file);
/* `setting` is valid. */
void timerfd_set(struct file *file, struct itimerspec setting, bool absolute);
