/* Files whose bytes are in no file system: devices, FIFOs and the caller's own streams. */
#pragma once

#include "vfs/core/caller.h"
#include "vfs/core/dentry.h"

/* Mounts /dev, with its devices and links, /dev/pts and /dev/shm. */
MUST_CHECK int devices_mount(void);

/* Opens a character device, or a FIFO, whose permissions have been checked. May park the call. */
MUST_CHECK int device_open(struct dentry *dentry, int flags, struct file **out);
MUST_CHECK int fifo_open(struct dentry *dentry, int flags, struct file **out);

/* Before the sentry's filter: sets up what the caller's streams will need. */
void stdio_prepare(void);
/* Wraps the host's descriptors 0, 1 and 2. One that is closed yields NULL. */
MUST_CHECK int stdio_open(struct file *files[3]);
/* Wraps a non-blocking end of a host pipe likewise, and takes it over, even if that fails. */
MUST_CHECK int stdio_adopt_pipe(int fd, struct file **out);

/* Lets `bytes` out through them, and calls `exceeded` at the first byte more. */
void stdio_limit_output(uint64_t bytes, void (*exceeded)(void));
/* While it is held, the caller's terminal, pipes and sockets seem full. Files are still written. */
void stdio_hold_output(bool held);
/* The run is ending: sleeps until the host has everything that the guests have written. */
void stdio_flush(void);

/* Makes the caller's terminal, if stdio_open found one, control the session of `leader`. */
void terminal_give_console(struct job_ids *leader);
/* For /proc: the process's controlling terminal and its foreground job; 0 and -1 without one. */
dev_t terminal_describe(const struct job_ids *ids, pid_t *foreground);
/* The foreground job of an open terminal: 0 if it has none, -ENOTTY for any other file. */
pid_t terminal_foreground(struct file *file);
/* The leader of session `sid` has exited: hang up its terminal, if it has one. */
void terminal_session_ended(pid_t sid);
