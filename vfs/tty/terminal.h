/* What the rest of the sentry knows of terminals. */
#pragma once

#include "vfs/core/caller.h"
#include "vfs/core/dentry.h"

/* /dev/tty, /dev/ptmx and /dev/pts. */
MUST_CHECK int terminals_mount(void);
/* As device_open. -ENXIO if the device is no terminal. */
MUST_CHECK int terminal_open(struct dentry *dentry, int flags, struct file **out);

/* Makes the caller's terminal, if stdio_open found one, control the session of `leader`. */
void terminal_give_console(struct job_ids *leader);
/*
 * A process has SIGTSTP, and no shell inside could continue it. If it is in the foreground of the
 * caller's terminal, leaves that to the caller's shell, and returns true: SIGCONT will come.
 */
bool terminal_suspend(const struct job_ids *ids);
/* For /proc: the process's controlling terminal and its foreground job; 0 and -1 without one. */
dev_t terminal_describe(const struct job_ids *ids, pid_t *foreground);
/* The foreground job of an open terminal: 0 if it has none, -ENOTTY for any other file. */
pid_t terminal_foreground(struct file *file);
/* The leader of session `sid` has exited: hang up its terminal, if it has one. */
void terminal_session_ended(pid_t sid);
