/* The names of terminals: /dev/tty, /dev/ptmx and /dev/pts. */
#pragma once

#include "vfs/core/dentry.h"

MUST_CHECK int terminals_mount(void);
/* As device_open. -ENXIO if the device is no terminal. */
MUST_CHECK int terminal_open(struct dentry *dentry, int flags, struct file **out);
