/* A file that yields the pending signals of whoever reads it. */
#pragma once

#include "sentry/task/signal.h"
#include "vfs/core/file.h"

/* NULL without memory. */
MUST_CHECK struct file *signalfd_new(sigmask set, int flags);
/* -EINVAL if the file is not a signalfd. */
MUST_CHECK int signalfd_change(struct file *file, sigmask set);
