/* A counter that can be polled. */
#pragma once

#include "vfs/core/file.h"

/* `flags` are eventfd2's. NULL without memory. */
MUST_CHECK struct file *eventfd_new(unsigned count, int flags);
bool is_eventfd(const struct file *file);
/* Adds one, unless the counter is full. */
void eventfd_signal(struct file *file);
