/* The fcntl commands that concern pipes and signal-driven I/O. */
#pragma once

#include "sentry/task/task.h"

/* F_GETPIPE_SZ, F_SETPIPE_SZ, F_GETOWN(_EX), F_SETOWN(_EX), F_GETSIG, F_SETSIG; else -EINVAL. */
MUST_CHECK long fcntl_stream(struct task *t, struct file *file, int command, union arg arg);

/* FIOGETOWN, FIOSETOWN, SIOCGPGRP and SIOCSPGRP: a socket's other way to F_GETOWN and F_SETOWN. */
MUST_CHECK long ioctl_owner(struct task *t, struct file *file, unsigned request, guest_ptr arg);

/* O_ASYNC is being turned on, by a call whose first argument is the descriptor. */
MUST_CHECK int stream_becomes_async(struct task *t, struct file *file);
