/* The guest's terminal that stands for the caller's. See abi/warden/terminal.h. */
#pragma once

#include "vfs/core/file.h"

/* Yields a new reference to the one file that the standard streams share. */
MUST_CHECK int console_open(struct file **out);
/* For stdio_hold_output and stdio_flush. */
void console_wake_output(void);
void console_flush(void);
